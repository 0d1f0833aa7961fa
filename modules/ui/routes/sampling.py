"""The Sampling tab: presets, checking what is typed, and the next-token chart."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import NonNegativeInt

from ...app import App
from ...boundary import Charting
from ...chat.charts import chart_of
from ...chat.notebook import continuation
from ...chat.places import Place
from ...chat.staging import checked
from ...generation.generate import Request
from ...library.plain_data import yaml_bytes
from ...library.presets import Preset
from ...owners import Owner
from ...params import parse_sampling
from ...web.server import Body, Caller
from ..views import Json
from .common import WithSettings, download


class PresetToSave(Body):
    name: str
    sampling: dict[str, Any]
    replace: bool = False


class Renaming(Body):
    name: str
    new_name: str


class Charted(WithSettings):
    """A draft at a place; or a reply's token at a place; or, with no place, a notebook's text."""

    place: Place | None = None
    text: str = ""
    start: str = ""
    message_id: int | None = None
    position: NonNegativeInt = 0
    effort: Charting = "if quick"


def router(app: App) -> APIRouter:
    routes = APIRouter()

    @routes.get("/preset")
    def preset(caller: Caller, name: str) -> Preset:
        return app.preset(caller, name)

    @routes.post("/preset")
    def save(caller: Caller, body: PresetToSave) -> Preset:
        sampling = parse_sampling(body.sampling)
        return app.shelves(caller).presets.save(body.name, sampling, body.replace)

    @routes.post("/preset/rename")
    def rename(caller: Caller, body: Renaming) -> Preset:
        return app.cast(caller).rename_preset(body.name, body.new_name)

    @routes.delete("/preset")
    def delete(caller: Caller, name: str) -> None:
        app.shelves(caller).presets.shelf.delete(name)

    @routes.post("/preset/export")
    def export(caller: Caller, body: PresetToSave) -> Response:
        changes = parse_sampling(body.sampling).changes() or {"temperature": 1}
        return download(yaml_bytes(changes), body.name, ".yaml")

    @routes.post("/settings/check")
    def check(caller: Caller, body: WithSettings) -> None:
        checked(body.settings)

    def request_of(caller: Owner, body: Charted) -> Request:
        place, settings = body.place, body.settings
        if place is None:
            return continuation(caller, body.text, settings)
        if place.chat_id and body.message_id:
            return app.dialogue.request_at(
                caller, place.chat_id, body.message_id, settings, body.position
            )
        return app.dialogue.request_for_draft(caller, place, settings, body.text, body.start)

    @routes.post("/chart")
    def chart(caller: Caller, body: Charted) -> Json:
        """It never loads a model, or waits for one."""
        status = app.models.status()
        if not (status.ready and status.info):
            return {
                "hint": "Once a model is loaded, this shows what the settings do to its choice."
            }
        if not status.info.can_chart:
            return {"hint": "There is no chart with this model."}
        return {"chart": chart_of(app.models, request_of(caller, body), body.effort)}

    return routes
