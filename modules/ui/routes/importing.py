"""The drop zone. Uploads are laid out as they lay on the user's disk, and imported from there."""

import contextlib
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.datastructures import UploadFile

from ...app import App
from ...errors import BadInput
from ...importing.importer import MAX_FILE_MEGABYTES, SKIPPED_FOLDERS, SUFFIXES, import_paths
from ...library.files import UNSAFE_CHARACTER
from ...owners import Owner
from ...web.events import EventStream
from ...web.server import Caller
from ..views import Json

MAX_FILES = 50_000


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/import")

    def report(caller: Owner, folder: Path) -> Generator[Json, None, None]:
        for item in import_paths(sorted(folder.iterdir()), app.shelves(caller), app.store, caller):
            yield {**vars(item), "content": None}
        yield {"done": True}

    @routes.get("")
    def rules(caller: Caller) -> Json:
        return {
            "skippedFolders": SKIPPED_FOLDERS,
            "suffixes": SUFFIXES,
            "maxMegabytes": MAX_FILE_MEGABYTES,
        }

    @routes.post("")
    async def upload(request: Request, caller: Caller) -> EventStream:
        with contextlib.ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            async with request.form(max_files=MAX_FILES) as form:
                for file in form.getlist("files"):
                    if isinstance(file, UploadFile):
                        await run_in_threadpool(_lay_out, file, folder)
            items = cleanup.enter_context(contextlib.closing(report(caller, folder)))
            return EventStream(iterate_in_threadpool(items), cleanup.pop_all().close)

    return routes


def _lay_out(upload: UploadFile, folder: Path) -> None:
    """No part of the name can lead out of the folder."""
    parts = (upload.filename or "").split("/")
    path = folder.joinpath(*(UNSAFE_CHARACTER.sub("_", part).rstrip(". ") or "_" for part in parts))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            shutil.copyfileobj(upload.file, file)
    except OSError as error:
        raise BadInput(f"{upload.filename} could not be received: {error.strerror}.") from None
