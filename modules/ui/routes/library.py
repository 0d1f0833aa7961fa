"""What the dropdowns offer: presets, templates, and the names of everything else."""

from typing import Any

from fastapi import APIRouter

from ...app import App
from ...errors import BadInput
from ...library.presets import DEFAULT_PRESET, Preset
from ...params import PARAMS, Sampling, parse_sampling
from ...store.records import ChatSettings
from ...web.server import Body, Caller
from ..views import Json


class PresetToSave(Body):
    name: str
    sampling: dict[str, Any]
    replace: bool = False


class TemplateChoice(Body):
    model: str
    name: str | None


def router(app: App) -> APIRouter:
    routes = APIRouter()

    @routes.get("/library")
    def contents(caller: Caller) -> Json:
        return {
            **{kind: list(each.shelf.files()) for kind, each in vars(app.shelves(caller)).items()},
            "defaultPreset": DEFAULT_PRESET,
            "neutral": Sampling(),
            "params": PARAMS,
        }

    @routes.get("/preset")
    def preset(caller: Caller, name: str) -> Preset:
        return app.shelves(caller).presets.load(name)

    @routes.post("/preset")
    def save_preset(caller: Caller, body: PresetToSave) -> Preset:
        return app.shelves(caller).presets.save(
            body.name, parse_sampling(body.sampling), body.replace
        )

    @routes.get("/format")
    def chat_format(caller: Caller) -> Json:
        """What the loaded model would be given, if a chat chose nothing."""
        status, staging = app.models.status(), app.staging(caller)
        if not status.name or not status.info:
            return {}
        known = {
            "model": status.name,
            "template": staging.chosen_template(status.name),
            "hasOwn": bool(status.info.chat_template),
        }
        try:
            form = staging.format(status.name, status.info, ChatSettings())
            return {**known, "mode": form.mode, "offersThinking": form.template.offers_thinking}
        except BadInput as error:
            return {**known, "problem": str(error)}

    @routes.post("/format")
    def choose_template(caller: Caller, body: TemplateChoice) -> Json:
        app.staging(caller).choose_template(body.model, body.name)
        return chat_format(caller)

    return routes
