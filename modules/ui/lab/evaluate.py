"""The Lab's Evaluate tab: the form that starts an evaluation."""

from pathlib import Path
from typing import Any

import gradio as gr

from ...app import App
from ...errors import BadInput
from ...lab.evaluation.corpus import Corpus, Source, file_source, text_source
from ...lab.evaluation.job import EvaluationJob
from ...lab.evaluation.labels import labeller
from ...owners import User
from .evaluate_results import Results
from .form import Form, Updates, chosen_values
from .job_status import JobStatus

DEFAULT_TOKENS = 4000
MIN_TOKENS = 100
MAX_TOKENS = 500_000
MAX_MODELS = 10
MAX_SOURCES = 50
LISTED_CHATS = 500
INTRODUCTION = (
    '<p class="hint">See how well models and quantisations predict your own texts and chats, and '
    "what they cost in speed and memory. They are loaded in turn, and answer any chat meanwhile. "
    "Your model comes back at the end.</p>"
)


def draw(app: App, form: Form) -> None:
    EvaluateTab(app, form)


class EvaluateTab:
    def __init__(self, app: App, form: Form) -> None:
        self._app = app
        gr.HTML(INTRODUCTION, apply_default_css=False)
        with gr.Row():
            self._models = gr.Dropdown(
                [], label="Models", info="One or more to score.", multiselect=True, scale=2
            )
            self._reference = gr.Dropdown(
                [],
                label="Reference",
                info="The baseline. Choose the most exact.",
                min_width=280,
            )
        with gr.Row():
            text = gr.Textbox(
                label="Text",
                placeholder="Paste a text, or choose chats or files",
                lines=5,
                max_lines=10,
                min_width=280,
            )
            with gr.Column(min_width=280):
                self._chats = gr.Dropdown(
                    [], label="Chats", info="Their replies are scored.", multiselect=True
                )
                files = gr.File(label="Text files", file_count="multiple")
        with gr.Row():
            tokens = gr.Number(
                DEFAULT_TOKENS,
                label="Tokens to score",
                info="At most, and roughly. More take longer, and narrow the error bars.",
                scale=0,
                min_width=280,
            )
            start = gr.Button("Evaluate", variant="primary")
        self._status = JobStatus(form, app.lab_runner, EvaluationJob)
        results = Results(app, form)
        self._status.follow(results.poll, [results.revision])

        problem = self._status.problem
        models = [self._models, self._reference]
        lists = [*models, self._chats]
        form.on(form.shown, self._fill, lists, lists, problem=problem, clears_problem=False)
        form.on([self._models.input], self._offer_reference, models, models, problem=problem)
        inputs = [*lists, text, files, tokens]
        form.on([start.click], self._start, inputs, self._status.outputs, problem=problem)

    def _fill(self, user: User, models: Any, reference: Any, chat_ids: Any) -> Updates:
        """Lists the models and the chats, and keeps chosen those that are still there."""
        names = self._app.planner.names()
        label = labeller(names)
        chosen = [name for name in chosen_values(models) if name in names]
        recent = self._app.store.recent(user.owner, LISTED_CHATS, "chat")
        # A result keeps excerpts, which must not outlast a temporary chat.
        titles = {chat.id: chat.shown_title for chat in recent if not chat.temporary}
        return {
            self._models: gr.update(choices=[(label(name), name) for name in names], value=chosen),
            self._chats: gr.update(
                choices=[(title, chat_id) for chat_id, title in titles.items()],
                value=[chat_id for chat_id in chosen_values(chat_ids) if chat_id in titles],
            ),
            **self._offer_reference(user, chosen, reference),
        }

    def _offer_reference(self, user: User, models: Any, reference: Any) -> Updates:
        names = _reference_first(chosen_values(models), reference)
        label = labeller(names)
        choices = [(label(name), name) for name in chosen_values(models)]
        return {self._reference: gr.update(choices=choices, value=names[0] if names else None)}

    def _start(
        self,
        user: User,
        models: Any,
        reference: Any,
        chat_ids: Any,
        text: str | None,
        files: list[str] | None,
        tokens: float | None,
    ) -> Updates:
        names = _reference_first(chosen_values(models), reference)
        if not 1 <= len(names) <= MAX_MODELS:
            raise BadInput(f"Choose from 1 to {MAX_MODELS} models.")
        for name in names:
            self._app.planner.source(name)  # it raises for a model that would be downloaded
        if names != [self._app.models.status().name]:
            self._app.model_service.require_may_choose(user.is_admin)
        if tokens is None or not MIN_TOKENS <= tokens <= MAX_TOKENS:
            raise BadInput(f"Tokens to score must be from {MIN_TOKENS} to {MAX_TOKENS:,}.")
        sources = self._sources(user, chosen_values(chat_ids), text or "", files or [])
        self._app.evaluations.start(user.owner, names, Corpus(sources, int(tokens)))
        return self._status.updates(user)

    def _sources(
        self, user: User, chat_ids: list[str], text: str, files: list[str]
    ) -> list[Source]:
        if len(chat_ids) + len(files) > MAX_SOURCES:
            raise BadInput(f"Choose at most {MAX_SOURCES} chats and files.")
        sources = [text_source("a pasted text", text)] if text.strip() else []
        sources += [file_source(Path(file)) for file in files]
        sources += [self._app.evaluations.chat_source(user.owner, each) for each in chat_ids]
        if not sources:
            raise BadInput("Paste a text, or choose a chat or a file to score.")
        return sources


def _reference_first(names: list[str], reference: Any) -> list[str]:
    return sorted(names, key=lambda name: name != reference)
