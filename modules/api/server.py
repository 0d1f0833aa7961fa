"""The API server. A dialect is one router, and one entry in DIALECTS."""

from fastapi import FastAPI

from ..app import App
from ..web.server import new_server
from . import internal
from .openai import routes as openai

DIALECTS = (openai.router, internal.router)


def build_api(app: App) -> FastAPI:
    server = new_server(app.settings)
    for router in DIALECTS:
        server.include_router(router(app))
    return server
