"""The form in which a prompt set is edited. It takes the place of the rest of the tab."""

import gradio as gr

from ....app import App
from ....errors import BadInput
from ....lab.ranking.prompt_sets import format_prompts, parse_prompts
from ....lab.ranking.records import PromptSet
from ....owners import User
from ..form import Updates, problem_line

NEW_SET = "new"
FOCUS_NAME = '() => { setTimeout(() => document.querySelector("#set-editor input").focus()); }'


class SetEditor:
    def __init__(self, app: App) -> None:
        self._ranking = app.ranking
        with gr.Column(elem_id="set-editor"):
            # The set's id and revision. It is a text box, so that it is kept with the others'
            # drafts. rank.css hides it, and shows the editor only while it is not empty.
            self.editing = gr.Textbox(elem_id="edited-set", placeholder="None", interactive=True)
            self._name = gr.Textbox(label="Name", max_lines=1, interactive=True)
            self._prompts = gr.Textbox(
                label="Prompts",
                info="One on each line. If any has several lines, put a line of `---` between all.",
                lines=12,
                max_lines=12,
                autoscroll=False,
                interactive=True,
            )
            self._system_prompt = gr.Textbox(
                label="System prompt", placeholder="None", lines=2, max_lines=2, interactive=True
            )
            self.problem = problem_line()
            with gr.Row():
                self.save = gr.Button("Save", variant="primary")
                self.cancel = gr.Button("Cancel")
                self.delete = gr.Button("Delete", elem_id="delete-set")
        self.fields = [self.editing, self._name, self._prompts, self._system_prompt]

    def open(self, user: User, set_id: str | None = None) -> Updates:
        """Fills the form in with a set, or empties it for a new one."""
        if set_id is None:
            return self._filled(NEW_SET, "", "", "")
        found = self._ranking.sets.get(user.owner, set_id)
        prompts = format_prompts(found.prompts)
        return self._filled(f"{set_id} {found.revision}", found.name, prompts, found.system_prompt)

    def close(self, user: User) -> Updates:
        return self._filled("", "", "", "")

    def store(self, user: User, editing: str, name: str, prompts: str, system_prompt: str) -> str:
        """Saves what the fields hold, and returns the set's id."""
        edited = PromptSet(
            name=(name or "").strip(),
            prompts=parse_prompts(prompts or ""),
            system_prompt=(system_prompt or "").strip(),
        )
        set_id, _, revision = editing.partition(" ")
        return self._ranking.sets.save(user.owner, edited, set_id, revision)

    def delete_set(self, user: User, editing: str) -> None:
        set_id, _, revision = editing.partition(" ")
        if not revision:
            raise BadInput("This set has not been saved. Cancel discards it.")
        self._ranking.delete_set(user.owner, set_id)

    def _filled(self, *values: str) -> Updates:
        return dict(zip(self.fields, values, strict=True))
