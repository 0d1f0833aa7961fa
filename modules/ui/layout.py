"""The page's layout and its Gradio controls.

The controls have no Python handlers. They report to static/controls.js and show what it tells
them, so that each value lives in one place and every request goes through routes/.
"""

import json
from pathlib import Path
from typing import Any

import gradio as gr

from ..params import PARAMS, Sampling

MARKUP = Path(__file__).parent / "markup"
PROMPT_HINTS = (
    ("Persona", "Who you are in this chat."),
    ("Mode", "Instruct uses the template, chat writes a script, and chat-instruct does both."),
    ("Template", "How turns are marked. It is kept for this model."),
)


def build_layout() -> gr.Blocks:
    controls: dict[str, Any] = {}
    with gr.Blocks(title="Inglenook", analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="shell"):
            with gr.Column(elem_id="chats-panel"):
                _markup("chats")
            with gr.Column(elem_id="main"):
                with gr.Row(elem_id="top-bar"):
                    _markup("chats-toggle")
                    controls["model"] = _dropdown("Model")
                    _markup("model-status")
                    controls["character"] = _dropdown("Character")
                    _markup("sampling-toggle")
                chat = _markup("chat", script="boot")
                for name in ("notebook", "library", "overlays"):
                    _markup(name)
            with gr.Column(elem_id="sampling-panel"):
                _markup("panel-tabs")
                with gr.Column(elem_id="sampling-tab"):
                    with gr.Row(elem_id="preset-row"):
                        controls["preset"] = _dropdown("Preset")
                        _markup("preset-save")
                    _markup("preset-note")
                    controls |= {name: _sampling_control(name) for name in PARAMS}
                with gr.Column(elem_id="prompt-tab"):
                    _markup("system-prompt")
                    controls |= {
                        label.lower(): _dropdown(label, hint) for label, hint in PROMPT_HINTS
                    }
                    _markup("prompt-options")
        _connect(chat, controls)
    return page  # type: ignore[no-any-return]


def _read(name: str) -> str:
    return (MARKUP / name).read_text(encoding="utf-8")


def _markup(name: str, script: str | None = None) -> gr.HTML:
    return gr.HTML(
        html_template=_read(f"{name}.html"),
        js_on_load=script and _read(f"{script}.js"),
        apply_default_css=False,
        elem_id=name,
        elem_classes="markup",
    )


def _dropdown(label: str, hint: str | None = None) -> gr.Dropdown:
    """Without a hint, its label is for screen readers alone."""
    return gr.Dropdown(
        label=label,
        info=hint,
        show_label=bool(hint),
        container=bool(hint),
        interactive=True,
        elem_id=label.lower(),
        elem_classes="picker",
    )


def _sampling_control(name: str) -> gr.Slider | gr.Number:
    param = PARAMS[name]
    common: dict[str, Any] = {
        "value": getattr(Sampling(), name),
        "step": param.step,
        "label": param.label,
        "info": param.help,
        "interactive": True,
        "elem_classes": "sampler",
    }
    if param.slider:
        return gr.Slider(*param.slider, buttons=[], **common)
    return gr.Number(minimum=param.low, **common)


def _connect(chat: gr.HTML, controls: dict[str, Any]) -> None:
    for name, control in controls.items():
        for event in ("input", "select", "release"):
            if hasattr(control, event):
                report = f"value => inglenook.report('{name}', '{event}', value)"
                getattr(control, event)(None, control, js=report, trigger_mode="multiple")
    collect = f"() => inglenook.collect({json.dumps(list(controls))})"
    chat.select(None, outputs=list(controls.values()), js=collect, trigger_mode="multiple")
