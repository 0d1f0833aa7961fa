"""Connects a Lab tab's components to Python handlers, which receive their caller."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import gradio as gr
from gradio.components import Component

from ...errors import InglenookError

# New values or `gr.update`s, for those of a handler's outputs that change.
Updates = dict[Any, Any]
# It gets the calling `User`, followed by the values of its inputs.
Handler = Callable[..., Updates]


def problem_line() -> gr.HTML:
    """Adds a place for handlers' errors."""
    return gr.HTML(apply_default_css=False, elem_classes="problem-line")


def problem_html(text: str) -> str:
    return f'<p class="problem" role="alert">{escape(text)}</p>' if text else ""


class Form:
    """A tab that is being drawn."""

    def __init__(self, layout: gr.Blocks) -> None:
        # It fires when the tab is first shown, and whenever the user comes back to it.
        shown = gr.Button(elem_id="tab-shown")
        self.shown = [layout.load, shown.click]

    def on(
        self,
        triggers: Sequence[Any],
        handler: Handler,
        inputs: Sequence[Component] = (),
        outputs: Sequence[Any] = (),
        *,
        problem: gr.HTML,
        clears_problem: bool = True,
    ) -> Any:
        """Runs a handler at these events, and shows its error at `problem`.

        Handlers skip Gradio's queue and keep no state, so a tab outlives a restart of the server.
        They must be quick: long work is a job, which a `JobStatus` follows.
        """

        def run(request: gr.Request, *values: Any) -> Updates:
            try:
                updates = handler(request.state.user, *values)
            except InglenookError as error:
                return {problem: problem_html(str(error))}
            return {problem: "" if clears_problem else gr.skip(), **updates}

        return gr.on(
            list(triggers),
            run,
            list(inputs),
            [problem, *outputs],
            queue=False,
            show_progress="hidden",
            api_visibility="private",
        )


def build_form(draw: Callable[[Form], None]) -> gr.Blocks:
    layout = gr.Blocks(title="Lab", analytics_enabled=False, fill_width=True)
    with layout, gr.Column(elem_id="lab"):
        draw(Form(layout))
    for block in layout.blocks.values():
        # Gradio checks a choice against its session, which a restart loses. Handlers check anyway.
        if isinstance(block, gr.Dropdown | gr.Radio | gr.CheckboxGroup):
            block.preprocess = lambda payload: payload  # type: ignore[method-assign]
    return layout
