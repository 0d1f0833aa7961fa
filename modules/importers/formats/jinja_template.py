"""Reads a chat template from a Jinja file."""

import re
from collections.abc import Iterator

from ...errors import BadInput
from ...generation.templates.jinja import check_template
from ...generation.templates.sandboxes import OTHER_TEMPLATES
from ...library.content.templates import MAX_MEGABYTES
from ...library.files import MEGABYTE
from ...workers.client import WorkerExited
from ..folders import JINJA
from ..parsed import ParsedFile
from ..sources import SourceFile

USES_MESSAGES = re.compile(r"\{%[^{}]*\bmessages\b")


def recognises(text: str, source: SourceFile) -> bool:
    return source.suffix in JINJA or bool(USES_MESSAGES.search(text))


def read(text: str, source: SourceFile) -> Iterator[ParsedFile]:
    yield ParsedFile("template", source.stem, checked_template(text, source.label))


def checked_template(template: str, where: str) -> str:
    """Returns the stripped template, or raises BadInput if it is not a valid chat template."""
    if len(template) > MAX_MEGABYTES * MEGABYTE:
        raise BadInput(f"{where} is larger than the limit of {MAX_MEGABYTES} MB for a template.")
    try:
        OTHER_TEMPLATES.call(check_template, template, where)
    except WorkerExited as exit_reason:
        raise BadInput(f"{where} cannot be used as a template: it {exit_reason}.") from None
    return template.strip()
