"""Receives many files, and lays them out as they lay on the user's disk."""

import shutil
from pathlib import Path

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import File, create_form_parser

from ..errors import BadInput, StorageFailed
from ..library.files import UNSAFE_CHARACTER

MAX_FILES = 50_000


async def receive_files(request: Request, folder: Path) -> None:
    """One at a time: Starlette's own form would hold all of them, in memory or open."""
    count = 0

    def take(file: File) -> None:
        nonlocal count
        if (count := count + 1) > MAX_FILES:
            raise BadInput(f"An import takes up to {MAX_FILES:,} files.")
        try:
            _lay_out(file, folder)
        finally:
            file.close()

    try:
        headers = {"Content-Type": request.headers.get("content-type", "").encode("latin-1")}
        parser = create_form_parser(headers, None, take)
        async for chunk in request.stream():
            await run_in_threadpool(parser.write, chunk)
    except (FormParserError, ValueError):
        raise BadInput("The files must be sent as a multipart form.") from None
    except OSError as error:
        problem = f"The files cannot be put in {folder.parent}: {error.strerror or error}."
        raise StorageFailed(problem) from None


def _lay_out(upload: File, folder: Path) -> None:
    """No part of the name can lead out of the folder."""
    parts = (upload.file_name or b"").decode(errors="replace").split("/")
    path = folder.joinpath(*(UNSAFE_CHARACTER.sub("_", part).rstrip(". ") or "_" for part in parts))
    path.parent.mkdir(parents=True, exist_ok=True)
    upload.file_object.seek(0)
    with path.open("xb") as file:
        shutil.copyfileobj(upload.file_object, file)
