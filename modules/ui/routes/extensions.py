"""The routes that list and enable extensions, and serve their styles and scripts."""

import ast
import contextlib
from pathlib import Path

from fastapi import APIRouter

from ...app import App
from ...client_requests.base import Body
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import Admin, CurrentOwner


class Switch(Body):
    name: str
    is_on: bool


def _summary(folder: Path | None) -> str:
    """Returns the first line of an extension's docstring, without running its script."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        if folder:
            text = ast.get_docstring(ast.parse((folder / "script.py").read_bytes())) or ""
            return text.partition("\n")[0]
    return ""


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/extensions", route_class=ThreadedBodyRoute)
    extensions = app.extensions
    # Gradio's layout is built once, so the panels of an extension loaded later need a restart.
    loaded_at_start = dict(extensions.loaded)

    @routes.get("")
    def list_extensions(admin: Admin) -> Json:
        installed = extensions.installed()
        enabled = [*extensions.flagged, *extensions.enabled()]
        rows = []
        for name in dict.fromkeys([*installed, *enabled]):
            loaded = extensions.loaded.get(name)
            has_panels = bool(loaded and loaded.panels)
            rows.append(
                {
                    "name": name,
                    "about": _summary(installed.get(name)),
                    "isOn": name in enabled,
                    "isFlagged": name in extensions.flagged,
                    "problem": app.models.hooks.problems.get(name),
                    "awaitsRestart": has_panels and loaded is not loaded_at_start.get(name),
                }
            )
        return {"extensions": rows, "folder": extensions.roots[0]}

    @routes.post("")
    def switch(admin: Admin, body: Switch) -> None:
        extensions.set_enabled(body.name, body.is_on)

    @routes.get("/additions")
    def styles_and_scripts(caller: CurrentOwner) -> Json:
        loaded = extensions.loaded.values()
        return {
            "styles": [style for extension in loaded for style in extension.styles],
            "scripts": [script for extension in loaded for script in extension.scripts],
        }

    return routes
