"""The Model dropdown."""

from dataclasses import replace

from fastapi import APIRouter

from ...app import App
from ...library.hub import megabytes
from ...library.models import STARTER_BYTES, STARTER_MODEL
from ...web.server import Body, Caller
from ..views import Json


class Choice(Body):
    name: str


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/models")

    @routes.get("")
    def status(caller: Caller) -> Json:
        status, installed = app.models.status(), list(app.library.installed())
        starter = {"name": STARTER_MODEL, "size": megabytes(STARTER_BYTES)}
        return {
            "installed": installed,
            "offer": None if STARTER_MODEL in installed else starter,
            "selected": status.loading or status.name or app.obvious_model(),
            "loaded": status.info
            and {
                "name": status.name,
                "alive": status.alive,
                "placement": str(replace(status.info.placement, kernels=False)),
                "method": status.info.method,
                "contextLength": status.info.context_length,
                "unavailable": status.info.unavailable,
                "notes": status.info.notes,
            },
            "progress": status.progress,
            "error": status.error and str(status.error),
        }

    @routes.post("/load")
    def load(caller: Caller, body: Choice) -> Json:
        if body.name != STARTER_MODEL:
            app.library.require(body.name)
        app.models.switch(body.name)
        return status(caller)

    @routes.post("/cancel")
    def cancel(caller: Caller) -> Json:
        app.models.cancel_load()
        return status(caller)

    @routes.post("/dismiss")
    def dismiss_error(caller: Caller) -> None:
        app.models.dismiss_error()

    return routes
