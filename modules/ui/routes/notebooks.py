"""The Notebook's routes. Listing, renaming and reply events use the routes of chats."""

from fastapi import APIRouter

from ...app import App
from ...chat.notebook import TokenCount
from ...owners import Owner
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner, IsAdmin
from ..views import summary_view
from .common import WithSettings, origin_of


class NotebookText(WithSettings):
    text: str
    id: str | None = None
    # The id of the step that the text was typed over.
    seen: int | None = None
    # The same for every try at saving one new notebook.
    key: str | None = None


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/notebooks", route_class=ThreadedBodyRoute)
    notebooks = app.notebooks

    @routes.post("")
    def save(caller: CurrentOwner, body: NotebookText) -> Json:
        """Saves a text. What it replaces stays as the step before it, if that was not seen."""
        was_stale = False
        if body.id and body.seen:
            was_stale = notebooks.is_stale(caller, body.id, body.seen, body.text)
        notebook_id = notebooks.save(
            caller, body.id, body.seen, body.text, body.settings, origin_of(body.key)
        )
        return {**_notebook_view(app, caller, notebook_id), "wasStale": was_stale}

    @routes.post("/count")
    def count(caller: CurrentOwner, body: NotebookText) -> TokenCount | None:
        return notebooks.count(body.text, body.settings)

    @routes.get("/{notebook_id}")
    def open_notebook(caller: CurrentOwner, notebook_id: str) -> Json:
        return _notebook_view(app, caller, notebook_id)

    @routes.post("/{notebook_id}/steps/{step_id}/show")
    def go_to(caller: CurrentOwner, notebook_id: str, step_id: int) -> Json:
        notebooks.go_to(caller, notebook_id, step_id)
        return _notebook_view(app, caller, notebook_id)

    @routes.post("/{notebook_id}/steps/{step_id}/generate")
    def generate(
        caller: CurrentOwner, is_admin: IsAdmin, notebook_id: str, step_id: int, body: WithSettings
    ) -> Json:
        app.model_service.ensure_model_loaded(is_admin)
        notebooks.generate(caller, notebook_id, step_id, body.settings)
        return _notebook_view(app, caller, notebook_id)

    return routes


def _notebook_view(app: App, caller: Owner, notebook_id: str) -> Json:
    page = app.notebooks.open(caller, notebook_id)
    step = page.step
    text = page.typed
    if step and step.role == "assistant" and step.state != "streaming":
        text += step.text
    step_fields = {"id", "parent_id", "role", "state", "details"}
    return {
        **summary_view(page.chat),
        "settings": page.chat.settings,
        "text": text,
        "step": step.model_dump(include=step_fields) if step else None,
        "versions": page.versions,
        "redo": page.redo_id,
    }
