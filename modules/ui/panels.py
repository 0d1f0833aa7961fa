"""Extensions' Gradio panels, and the part of Gradio's API that they need."""

import logging
from collections.abc import Callable
from functools import partial
from html import escape

import gradio as gr
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ..app import App
from ..errors import NotFound, summarise
from ..web.guard import is_local
from ..web.server import error_body

log = logging.getLogger(__name__)

Panel = Callable[[], None]
FOR_PANELS = ("queue/", "run/", "heartbeat/", "cancel", "upload", "file=")


def panels_of(app: App) -> list[Panel]:
    def draw(name: str) -> None:
        additions = app.extensions.loaded[name]
        with gr.Column(elem_classes="extension-panel"):
            gr.HTML(f"<h3>{escape(additions.title or name)}</h3>", apply_default_css=False)
            for panel in additions.panels:
                try:
                    panel()
                except (Exception, SystemExit) as error:
                    log.debug("A panel failed", exc_info=True)
                    app.models.hooks.report(name, f"its panel failed ({summarise(error)})")

    return [partial(draw, name) for name, each in app.extensions.loaded.items() if each.panels]


class GradioGate:
    """Gradio's API takes uploads, and fetches any URL that it is given. Only panels need it."""

    def __init__(self, app: ASGIApp, has_panels: bool) -> None:
        self._app = app
        self._has_panels = has_panels

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        _, is_api, rest = scope.get("path", "").partition("/gradio_api/")
        is_needed = self._has_panels and rest.startswith(FOR_PANELS) and ":/" not in rest
        if is_api and not (is_needed and is_local(HTTPConnection(scope))):
            refusal = NotFound(
                "Inglenook does not serve Gradio's API. Start it with --api for its own."
            )
            await JSONResponse(error_body(refusal), 404)(scope, receive, send)
        else:
            await self._app(scope, receive, send)
