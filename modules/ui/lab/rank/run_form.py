"""The form that chooses a run's contestants, seeds and length."""

from html import escape

import gradio as gr

from ....app import App
from ....lab.ranking.job import RankingJob
from ....lab.ranking.records import Run, RunOptions
from ....library.content.presets import MODEL_DEFAULT
from ....owners import User
from ..form import Updates, chosen_values

FIRST_PRESETS = ("Precise", "Balanced", "Creative")
FIRST_SEEDS = 3
FIRST_LENGTH = 300


class RunForm:
    def __init__(self, app: App) -> None:
        self._app = app
        with gr.Row():
            self._presets = gr.Dropdown(
                label="Presets", multiselect=True, interactive=True, min_width=280
            )
            self._models = gr.Dropdown(
                label="Models", multiselect=True, interactive=True, min_width=280
            )
        with gr.Row(elem_id="run-options"):
            self._seeds = gr.Number(FIRST_SEEDS, label="Seeds", interactive=True)
            self._length = gr.Number(FIRST_LENGTH, label="Max tokens", interactive=True)
            self._thinking = gr.Checkbox(label="Let models think", interactive=True)
            self.button = gr.Button("Run", variant="primary")
        self._summary = gr.HTML(apply_default_css=False)
        self.fields = [self._presets, self._models, self._seeds, self._length, self._thinking]
        self.outputs = [*self.fields, self._summary]

    def options(
        self,
        presets: list[str] | None,
        models: list[str] | None,
        seeds: float | None,
        length: float | None,
        thinking: bool,
    ) -> RunOptions:
        """Returns what the fields hold. The service says what is wrong with it."""
        return RunOptions(
            presets=tuple(chosen_values(presets)),
            models=tuple(chosen_values(models)),
            seeds=_whole_or_zero(seeds),
            length=_whole_or_zero(length),
            thinking=bool(thinking),
        )

    def updates(self, user: User, set_id: str, run: Run | None, fills_in: bool) -> Updates:
        """With `fills_in`, the fields get the values of the set's last run."""
        app = self._app
        presets = [*app.user_library(user.owner).presets.names(), MODEL_DEFAULT]
        models = app.planner.names()
        updates: Updates = {
            self._presets: gr.update(choices=presets),
            self._models: gr.update(choices=models),
            self._summary: self._summary_html(user, set_id, run),
        }
        if fills_in:
            status = app.models.status()
            chosen_presets = run.options.presets if run else FIRST_PRESETS
            chosen_models = run.options.models if run else [status.loading or status.name]
            updates[self._presets]["value"] = [name for name in chosen_presets if name in presets]
            updates[self._models]["value"] = [name for name in chosen_models if name in models]
        if fills_in and run:
            updates[self._seeds] = run.options.seeds
            updates[self._length] = run.options.length
            updates[self._thinking] = run.options.thinking
        return updates

    def _summary_html(self, user: User, set_id: str, run: Run | None) -> str:
        if run is None:
            count = len(self._app.ranking.sets.get(user.owner, set_id).prompts)
            return (
                f'<p class="hint">Each preset runs on each model, and answers every prompt of the '
                f"set ({count}) once for each seed.</p>"
            )
        job = self._app.lab_runner.latest(user.owner, RankingJob)
        is_this_run = job is not None and job.set_id == set_id
        notes = list(job.notes) if job and is_this_run else []
        if not (job and is_this_run and job.is_running):
            written = len(self._app.ranking.replies(user.owner, set_id))
            rest = "" if written == run.size else " Run writes the rest."
            notes.insert(0, f"{written:,} of {run.size:,} replies are written.{rest}")
        return f'<p class="hint">{escape(" ".join(notes))}</p>' if notes else ""


def _whole_or_zero(number: float | None) -> int:
    return int(number) if number and float(number).is_integer() else 0
