"""The Preset and Character dropdowns."""

from typing import Any

from fastapi import APIRouter

from ...app import App
from ...library.presets import DEFAULT_PRESET, Preset
from ...params import PARAMS, Sampling, parse_sampling
from ...web.server import Body, Caller
from ..markdown import render_blocks
from ..views import Json


class PresetToSave(Body):
    name: str
    sampling: dict[str, Any]
    replace: bool = False


def router(app: App) -> APIRouter:
    routes = APIRouter()

    @routes.get("/library")
    def contents(caller: Caller) -> Json:
        return {
            "presets": app.presets(caller).names(),
            "characters": app.characters(caller).ids(),
            "defaultPreset": DEFAULT_PRESET,
            "neutral": Sampling(),
            "params": PARAMS,
        }

    @routes.get("/preset")
    def preset(caller: Caller, name: str) -> Preset:
        return app.presets(caller).load(name)

    @routes.post("/preset")
    def save_preset(caller: Caller, body: PresetToSave) -> Preset:
        return app.presets(caller).save(body.name, parse_sampling(body.sampling), body.replace)

    @routes.get("/character")
    def character(caller: Caller, name: str) -> Json:
        found = app.characters(caller).load(name)
        greeting = {"text": found.greeting, "blocks": render_blocks(found.greeting)}
        return {"id": found.id, "name": found.name, "greeting": found.greeting and greeting}

    return routes
