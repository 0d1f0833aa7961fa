"""Reads a document in a sandbox, so that a parser that hangs or swells can be killed."""

import threading
from functools import partial

from ..callbacks import OnProgress
from ..errors import Cancelled
from ..library.readers import over_limit
from ..store.records import Heading
from ..workers.client import WorkerExited, WorkerLimits
from ..workers.sandbox import Sandbox
from .headings import markdown_headings
from .text_extraction import DocumentText, is_pdf, read_text

MEMORY_BYTES = 2 * 10**9
# A long PDF takes minutes. It has its own workers, so that other files do not wait for it.
PDF_SANDBOX = Sandbox(WorkerLimits(600, MEMORY_BYTES), max_workers=2)
TEXT_SANDBOX = Sandbox(WorkerLimits(120, MEMORY_BYTES), max_workers=2)


def read_document(
    data: bytes, name: str, on_progress: OnProgress, cancelled: threading.Event
) -> DocumentText:
    """Returns a file's text. Raises BadInput or Cancelled."""
    sandbox = PDF_SANDBOX if is_pdf(data, name) else TEXT_SANDBOX
    try:
        return sandbox.call_with_progress(partial(read_text, data, name), on_progress, cancelled)
    except Cancelled:
        raise Cancelled("Reading was cancelled.") from None
    except WorkerExited as error:
        raise over_limit(name, error) from None


def read_markdown_headings(text: str) -> tuple[Heading, ...]:
    """Returns a stored text's headings. A text that exceeds a limit goes on without any."""
    try:
        return TEXT_SANDBOX.call(markdown_headings, text)
    except WorkerExited:
        return ()
