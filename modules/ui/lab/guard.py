"""Decides which requests reach a Lab tab's Gradio app."""

import json
from pathlib import Path
from typing import Any

from ...errors import BadInput, NotFound

HANDLER_PATH = "gradio_api/run/predict"
UPLOAD_PATH = "gradio_api/upload"
# Of Gradio's API, a tab needs only these two. No uploaded file is served back.
SERVED_PATHS = ("", "config", "theme.css", HANDLER_PATH, UPLOAD_PATH)
SERVED_FOLDERS = ("assets/", "static/", "svelte/")
MAX_UPLOAD_MEGABYTES = 100


def require_served(path: str) -> None:
    """Raises NotFound unless a tab needs this path, which is relative to the tab's own."""
    if path not in SERVED_PATHS and not path.startswith(SERVED_FOLDERS):
        raise NotFound("The Lab does not serve that part of Gradio's API.")


def checked_call(body: bytes, uploads: Path) -> bytes:
    """Returns the body of a call to a handler, as Gradio may have it."""

    def check(value: dict[str, Any]) -> dict[str, Any]:
        if "path" in value:
            _require_upload(str(value["path"]), uploads)
        return value

    try:
        call = json.loads(body, object_hook=check)
    except (ValueError, RecursionError):
        raise BadInput("The request is not JSON.") from None
    if not isinstance(call, dict):
        raise BadInput("The request is not a JSON object.")
    # With a session, Gradio would keep all that a tab has shown, for whoever names the session.
    call.pop("session_hash", None)
    return json.dumps(call).encode()


def _require_upload(name: str, uploads: Path) -> None:
    """Gradio would download a file that is named by its URL."""
    path = Path(name)
    if ".." in path.parts or not path.is_relative_to(uploads):
        raise BadInput("Upload the file itself, and not its address.")
    if not path.is_file():
        raise BadInput("Uploads last only until Inglenook stops. Choose the file again.")
