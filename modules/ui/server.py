"""The page's server: our routes and files, with Gradio mounted behind them."""

import mimetypes
import os
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import Depends, FastAPI, Response
from fastapi.staticfiles import StaticFiles

from ..app import App
from ..web.server import new_server
from .layout import MARKUP, build_layout
from .panels import GradioGate, panels_of
from .routes import GROUPS
from .theme import theme

STATIC = Path(__file__).parent / "static"
# Gradio's queue polls every millisecond, which takes a tenth of a core from the model.
QUEUE_POLL_SECONDS = 0.25


class _RevalidatedFiles(StaticFiles):
    """After an update, a browser must not mix old scripts with new ones."""

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


async def _uncached(response: Response) -> None:
    """Or a browser might write a temporary chat to its disk cache."""
    response.headers["Cache-Control"] = "no-store"


def build_page(app: App) -> FastAPI:
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    # Some Windows registries call .js plain text, and browsers refuse such modules.
    mimetypes.add_type("text/javascript", ".js")

    server = new_server(app.settings)
    for routes in GROUPS:
        server.include_router(routes.router(app), prefix="/page", dependencies=[Depends(_uncached)])
    server.mount("/page/static", _RevalidatedFiles(directory=STATIC))

    panels = panels_of(app)
    server.add_middleware(GradioGate, has_panels=bool(panels))
    layout = build_layout(panels)
    layout._queue.sleep_when_free = QUEUE_POLL_SECONDS
    layout._queue.progress_update_sleep_when_free = QUEUE_POLL_SECONDS
    gr.mount_gradio_app(
        server,
        layout,
        path="/",
        theme=theme(),
        head_paths=MARKUP / "head.html",
        favicon_path=str(STATIC / "icons" / "flame.svg"),
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )
    return server
