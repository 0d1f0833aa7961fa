"""The /v1/internal routes, as TextGen names them."""

import asyncio

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool

from ..app import App
from ..errors import NoModel
from ..web.server import Caller
from .fields import LenientBody


class LoadRequest(LenientBody):
    model_name: str


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/v1/internal")

    @routes.get("/health")
    async def health() -> dict[str, str]:
        status = app.models.status()
        if app.settings.model and status.name is None:
            raise NoModel(str(status.error or f"{app.settings.model} is not loaded yet."))
        return {"status": "ok"}

    @routes.post("/model/load")
    async def load_model(body: LoadRequest, caller: Caller) -> str:
        await run_in_threadpool(app.planner.source, body.model_name)
        await asyncio.shield(asyncio.wrap_future(app.models.switch(body.model_name)))
        return "OK"

    return routes
