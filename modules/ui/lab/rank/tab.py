"""Lays out the Rank tab, and connects its parts: prompt sets, runs, picks and the ranking."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gradio as gr

from ....app import App
from ....lab.ranking.job import RankingJob
from ....owners import User
from ..form import Form, Updates, hidden_value, problem_html
from ..job_status import JobStatus
from .picking import Picking
from .ranking_table import RankingTable, source_of
from .run_form import RunForm
from .set_editor import FOCUS_NAME, SetEditor


class View(NamedTuple):
    """What the tab shows. The browser sends it with every call."""

    set_id: str
    pair_id: str
    scope: str
    # The set for which the run's form was filled in, and the digest of the ranking on show.
    form_set_id: str
    ranking_digest: str


# It gets the caller, the view and its own inputs, and returns the new view and its own updates.
Action = Callable[..., tuple[View, Updates]]


class RankTab:
    """Every handler does its one thing, and then brings the whole tab up to date."""

    def __init__(self, app: App, form: Form) -> None:
        self._ranking = app.ranking
        self._form = form
        self._editor = SetEditor(app)
        with gr.Column(elem_id="rank-main"):
            with gr.Row():
                self._set = gr.Dropdown(label="Prompt set", interactive=True, filterable=False)
                edit = gr.Button("Edit")
                new = gr.Button("New set")
            self._run_form = RunForm(app)
            self._status = JobStatus(form, app.lab_runner, RankingJob)
            self._picking = Picking(app)
            self._table = RankingTable(app)
        self._form_set_id = hidden_value()
        self._view = [
            self._set,
            self._picking.pair_id,
            self._table.scope,
            self._form_set_id,
            self._table.digest,
        ]
        self._outputs = [
            self._set,
            self._form_set_id,
            *self._run_form.outputs,
            *self._picking.outputs,
            *self._table.outputs,
        ]
        self._status.follow(
            lambda user, *view: self._refresh(user, View(*view)), self._outputs, self._view
        )
        self._connect_sets(edit, new)
        self._connect_picks()
        run_form = self._run_form
        problem = self._status.problem
        self._on(run_form.button.click, self._run, problem, run_form.fields, self._status.outputs)

    def _connect_sets(self, edit: gr.Button, new: gr.Button) -> None:
        editor = self._editor
        problem = self._status.problem
        self._on(self._set.input, _look_again, problem)
        for button, inputs in [(edit, [self._set]), (new, [])]:
            opened = self._form.on(
                [button.click], editor.open, inputs, editor.fields, problem=problem
            )
            opened.then(None, js=FOCUS_NAME)
        self._form.on(
            [editor.cancel.click], editor.close, (), editor.fields, problem=editor.problem
        )
        self._on(editor.save.click, self._save_set, editor.problem, editor.fields, editor.fields)
        self._on(
            editor.delete.click,
            self._delete_set,
            editor.problem,
            [editor.editing],
            editor.fields,
            confirm="Delete this prompt set, with its replies and picks?",
        )

    def _connect_picks(self) -> None:
        picking = self._picking
        table = self._table
        for button, winners in picking.choices:
            self._on(button.click, partial(self._pick, winners), picking.problem)
        self._on(picking.undo.click, self._undo, picking.problem)
        self._on(table.scope.input, _look_again, table.problem)
        for button, delete, question in [
            (table.delete_picks, self._ranking.delete_picks, "Delete the picks of this ranking?"),
            (
                table.delete_replies,
                self._ranking.delete_replies,
                "Delete the replies of this ranking? Its picks stay.",
            ),
        ]:
            self._on(button.click, partial(self._delete, delete), table.problem, confirm=question)

    def _on(
        self,
        trigger: Any,
        action: Action,
        problem: gr.HTML,
        inputs: list[Any] | None = None,
        outputs: list[Any] | None = None,
        confirm: str = "",
    ) -> None:
        def handle(user: User, *values: Any) -> Updates:
            count = len(self._view)
            view, updates = action(user, View(*values[:count]), *values[count:])
            return self._refresh(user, view) | updates

        self._form.on(
            [trigger],
            handle,
            [*self._view, *(inputs or [])],
            [*self._outputs, *(outputs or [])],
            problem=problem,
            confirm=confirm,
        )

    def _refresh(self, user: User, view: View) -> Updates:
        owner = user.owner
        sets = self._ranking.sets.all(owner)
        runs = self._ranking.runs(owner)
        set_id = view.set_id
        if set_id not in sets:
            set_id = max(sets, key=lambda key: runs[key].started_at if key in runs else 0)
        choices = [(prompt_set.name, key) for key, prompt_set in sets.items()]
        is_other_set = set_id != view.form_set_id
        set_update = gr.update(choices=choices)
        if is_other_set:
            set_update["value"] = set_id
        run = runs.get(set_id)
        picking = self._picking.updates(user, set_id, run, view.pair_id)
        open_set = set_id if picking.get(self._picking.pair_id, view.pair_id) else ""
        source = source_of(view.scope, set_id)
        return {
            self._set: set_update,
            self._form_set_id: set_id,
            **self._run_form.updates(user, set_id, run, fills_in=is_other_set),
            **picking,
            **self._table.updates(user, source, open_set, view.ranking_digest),
        }

    def _run(self, user: User, view: View, *fields: Any) -> tuple[View, Updates]:
        self._ranking.start(user, view.set_id, self._run_form.options(*fields))
        return view, self._status.updates(user)

    def _save_set(self, user: User, view: View, *fields: str) -> tuple[View, Updates]:
        set_id = self._editor.store(user, *fields)
        return view._replace(set_id=set_id), self._editor.close(user)

    def _delete_set(self, user: User, view: View, editing: str) -> tuple[View, Updates]:
        self._editor.delete_set(user, editing)
        return view, self._editor.close(user)

    def _delete(self, delete: Callable[..., None], user: User, view: View) -> tuple[View, Updates]:
        self._ranking.sets.get(user.owner, view.set_id)  # raises if there is no such set
        delete(user.owner, source_of(view.scope, view.set_id))
        return view, {}

    def _pick(self, winners: tuple[int, ...], user: User, view: View) -> tuple[View, Updates]:
        if self._ranking.pick(user.owner, view.pair_id, winners):
            return view, {}
        note = "That pair had been picked or deleted already, so this pick does not count."
        return view, {self._picking.problem: problem_html(note)}

    def _undo(self, user: User, view: View) -> tuple[View, Updates]:
        self._ranking.sets.get(user.owner, view.set_id)  # raises if there is no such set
        pair_id = self._ranking.undo(user.owner, view.set_id)
        run = self._ranking.runs(user.owner).get(view.set_id)
        updates = self._picking.updates(user, view.set_id, run, pair_id, redraws=True)
        return view._replace(pair_id=pair_id), updates


def _look_again(user: User, view: View) -> tuple[View, Updates]:
    return view, {}
