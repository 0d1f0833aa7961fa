"""Shows a Lab job's progress and time left, with a Stop button."""

from collections.abc import Sequence
from html import escape
from typing import Any

import gradio as gr

from ...errors import Cancelled
from ...jobs import duration
from ...lab.runner import LabJob, LabRunner
from ...owners import User
from .form import Form, Handler, Updates, problem_html, problem_line

POLL_SECONDS = 1


class JobStatus:
    """Follows the caller's latest job of one kind, which a reload finds again."""

    def __init__(self, form: Form, runner: LabRunner, kind: type[LabJob]) -> None:
        self._form = form
        self._runner = runner
        self._kind = kind
        with gr.Row(elem_classes="job-status"):
            self._text = gr.HTML(apply_default_css=False)
            self._stop = gr.Button("Stop", visible=False, scale=0, min_width=0)
        self.problem = problem_line()
        self._timer = gr.Timer(POLL_SECONDS, active=False)
        # A handler that starts the job has these among its outputs, and returns `updates`.
        self.outputs = [self._text, self._stop, self._timer]
        form.on([self._stop.click], self._cancel, problem=self.problem)

    def follow(self, refresh: Handler, outputs: Sequence[Any], inputs: Sequence[Any] = ()) -> None:
        """Calls `refresh` when the tab is shown, while the job runs, and once it has ended."""

        def poll(user: User, *values: Any) -> Updates:
            # In this order, so that the last refresh comes after the job's end.
            return self.updates(user) | refresh(user, *values)

        triggers = [*self._form.shown, self._timer.tick]
        outputs = [*self.outputs, *outputs]
        self._form.on(triggers, poll, inputs, outputs, problem=self.problem, clears_problem=False)

    def updates(self, user: User) -> Updates:
        job = self._runner.latest(user.owner, self._kind)
        is_running = bool(job and job.is_running)
        return {
            self._text: _status_html(job, is_running) if job else "",
            self._stop: gr.update(visible=is_running),
            self._timer: gr.update(active=is_running),
        }

    def _cancel(self, user: User) -> Updates:
        job = self._runner.latest(user.owner, self._kind)
        if job:
            job.cancel()
        return {}


def _status_html(job: LabJob, is_running: bool) -> str:
    if not is_running:
        if isinstance(job.error, Cancelled):
            return f'<p class="hint" role="status">{escape(str(job.error))}</p>'
        return problem_html(str(job.error or ""))
    progress = job.progress
    text = "Stopping" if job.cancelled.is_set() or not progress else progress.stage
    seconds_left = job.seconds_left
    if seconds_left is not None:
        text += f" · about {duration(seconds_left)} left"
    value = f' value="{progress.fraction:.3f}"' if progress and progress.fraction else ""
    return f'<p class="hint">{escape(text)}</p><progress aria-label="Progress"{value}></progress>'
