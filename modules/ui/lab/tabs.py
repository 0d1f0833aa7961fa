"""Serves the Lab's tabs.

Each is a separate app, so the guard tells its handlers from an extension's by their path, and the
page starts without the cost of tables and plots.
"""

import importlib
import threading

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...app import App
from ...errors import Forbidden
from ..gradio_mount import mount
from .guard import HANDLER_PATH, checked_call, require_served

# Each is a module here, with a function `draw(app, form)`.
TABS = ("rank", "evaluate", "teach")
TAB_PATHS = tuple(f"/lab/{name}/" for name in TABS)
ADMIN_TABS = ("teach",)
# Gradio's context for building an app is global.
_building = threading.Lock()


def mount_tabs(server: FastAPI, app: App) -> None:
    for name, path in zip(TABS, TAB_PATHS, strict=True):
        server.mount(path, _Tab(app, name))


class _Tab:
    """Checks a request to one tab, and passes it to that tab's app, which is built at first use."""

    def __init__(self, app: App, name: str) -> None:
        self._app = app
        self._name = name
        self._server: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._name in ADMIN_TABS and not scope["state"]["user"].is_admin:
            raise Forbidden("This part of the Lab is for admins.")
        path = scope["path"].removeprefix(f"{scope['root_path']}/")
        require_served(path)
        if path == HANDLER_PATH:
            body = await Request(scope, receive).body()
            body = await run_in_threadpool(checked_call, body, self._app.settings.uploads)
            receive = _replaying(body, receive)
        server = self._server or await run_in_threadpool(self._build)
        await server(scope, receive, send)

    def _build(self) -> ASGIApp:
        from .form import build_form

        with _building:
            if self._server is None:
                draw = importlib.import_module(f"{__package__}.{self._name}").draw
                server = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
                mount(server, build_form(lambda form: draw(self._app, form)), "lab-head.html")
                self._server = server
            return self._server


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Returns a channel that yields a body which has been read already."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
