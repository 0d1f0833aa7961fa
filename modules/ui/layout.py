"""The page's layout and its Gradio controls.

The controls have no Python handlers. They report to static/controls.js and show what it tells
them, so that each value lives in one place and every request goes through routes/.
"""

import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import gradio as gr
from gradio.components import Component

from ..param_kinds import ListParam, Number, SamplerOrder
from ..params import PARAMS, Sampling
from .files import read_markup
from .panels import Panel

# The events that each kind of control reports. Other kinds report "input".
EVENTS: dict[type, list[str]] = {
    gr.Dropdown: ["input", "select"],
    gr.Slider: ["input", "release"],
    gr.Textbox: [],
}
PROMPT_HINTS = (
    ("Persona", "Who you are in this chat."),
    (
        "Mode",
        "Instruct uses the chat template, chat uses plain “Name: text” lines, and "
        "chat-instruct puts those lines in the template.",
    ),
    ("Template", "The chat template formats the prompt. Your choice is saved for this model."),
)


def build_layout(panels: Sequence[Panel]) -> gr.Blocks:
    """Builds the page, with the extensions' panels in Settings."""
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
                _markup("lab-tabs")
                for name in ("notebook", "compare", "lab", "library", "models", "documents"):
                    _markup(name)
                with gr.Column(elem_id="settings-page"):
                    _markup("settings")
                    for draw in panels:
                        draw()
            with gr.Column(elem_id="sampling-panel"):
                _markup("panel-tabs")
                with gr.Column(elem_id="sampling-tab"):
                    with gr.Row(elem_id="preset-row"):
                        controls["preset"] = _dropdown("Preset")
                        _markup("preset-save")
                    _markup("preset-note")
                    _markup("chart")
                    controls |= _sampling_controls()
                with gr.Column(elem_id="prompt-tab"):
                    _markup("system-prompt")
                    for label, hint in PROMPT_HINTS:
                        controls[label.lower()] = _dropdown(label, hint)
                    _markup("prompt-options")
            # Beside the columns, because an open drawer makes the other two inert.
            _markup("overlays")
        _connect(chat, controls)
    return page  # type: ignore[no-any-return]


def _markup(name: str, script: str | None = None) -> gr.HTML:
    """Adds an HTML file from markup/ to the page, with a script to run when it loads."""
    return gr.HTML(
        html_template=read_markup(f"{name}.html"),
        js_on_load=script and read_markup(f"{script}.js"),
        apply_default_css=False,
        elem_id=name,
        elem_classes="markup",
    )


def _dropdown(label: str, hint: str | None = None) -> gr.Dropdown:
    """Adds a dropdown. Without a hint, only screen readers get its label."""
    return gr.Dropdown(
        label=label,
        info=hint,
        show_label=bool(hint),
        container=bool(hint),
        interactive=True,
        elem_id=label.lower(),
        elem_classes="picker",
    )


def _sampling_controls() -> dict[str, Any]:
    controls: dict[str, Any] = {}
    for group, names in itertools.groupby(PARAMS, lambda name: PARAMS[name].group):
        with _accordion(group) if group else contextlib.nullcontext():
            for name in names:
                control = _sampling_control(name)
                if control:
                    controls[name] = control
    with _accordion("Output format"):
        controls["output_kind"] = _dropdown(
            "Output format", "Constrains the reply to JSON, a regex or a grammar."
        )
        _markup("output-source")
    return controls


@contextlib.contextmanager
def _accordion(title: str) -> Iterator[None]:
    """Adds a collapsible section.

    Gradio's own accordion drops updates to controls that it has not drawn yet.
    """
    with gr.Column(elem_classes="folded"):
        gr.HTML(
            title,
            html_template=read_markup("fold.html"),
            apply_default_css=False,
            elem_classes="markup",
        )
        yield


def _sampling_control(name: str) -> Component | None:
    """Adds a parameter's control. Returns None for the sampler order, which is plain HTML."""
    param = PARAMS[name]
    common: dict[str, Any] = {
        "value": getattr(Sampling(), name),
        "label": param.label,
        "info": param.help,
        "interactive": True,
        "elem_id": f"param-{name}",
        "elem_classes": "sampler",
    }
    match param:
        case Number(slider=(low, high)):
            return gr.Slider(low, high, step=param.step, buttons=[], **common)
        case Number():
            return gr.Number(minimum=param.low, step=param.step, **common)
        case SamplerOrder():
            _markup("sampler-order")
            return None
        case ListParam():
            example = param.form[param.form.index("such as") :]
            return gr.Textbox(placeholder=example, max_lines=4, **common)
    return gr.Checkbox(**common)


def _connect(chat: gr.HTML, controls: dict[str, Any]) -> None:
    """Makes the controls report their changes to the page's script, and take updates from it."""
    for name, control in controls.items():
        for event in EVENTS.get(type(control), ["input"]):
            report = f"value => inglenook.report('{name}', '{event}', value)"
            getattr(control, event)(None, control, js=report, trigger_mode="multiple")
    collect = f"() => inglenook.collect({json.dumps(list(controls))})"
    chat.select(None, outputs=list(controls.values()), js=collect, trigger_mode="multiple")
