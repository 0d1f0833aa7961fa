"""The content of a client's message. What cannot be read as it is becomes text, or a note.

Clients send their whole history with every request, so refusing one odd item would end the
conversation for good.
"""

import json
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from ..errors import BadInput
from ..library.images import read_encoded_image
from ..types import Image
from .base import OR_STRING

log = logging.getLogger(__name__)

Item = TypeVar("Item")

# Base64 and ciphertext would fill the context, and mean nothing to a model.
ENCODED_DATA = re.compile(r"[A-Za-z0-9+/=_-]{200,}")
# These change from one request to the next, or are meant for another server.
BOOKKEEPING_FIELDS = ("cache_control", "encrypted_content", "id", "status")


@dataclass(frozen=True)
class Content:
    """The text and the images of a message, or of one of its parts."""

    text: str = ""
    images: tuple[Image, ...] = ()
    # Why a part could not be read. The text has a note in its place.
    problem: BadInput | None = None


def joined(parts: Iterable[Content]) -> Content:
    """Returns several parts as one, with a line break between their texts."""
    parts = list(parts)
    return Content(
        "\n".join(part.text for part in parts if part.text),
        tuple(image for part in parts for image in part.images),
        next((part.problem for part in parts if part.problem), None),
    )


def image_content(encoded: str) -> Content:
    """Reads an image from a data URL or base64."""
    try:
        return Content(images=(read_encoded_image(encoded),))
    except BadInput as problem:
        return Content("(Here was an image, which could not be read.)", problem=problem)


def unreadable_content(kind: str) -> Content:
    """Returns the note for a part that no model here takes, such as audio or a PDF file."""
    problem = BadInput(f"A message can hold text and images, but not this {kind}.", "messages")
    return Content(f"(Here was an attachment that you cannot read: {kind}.)", problem=problem)


def as_text(item: Any) -> str:
    """Returns anything that a client has sent as text: its own text if it has one, else JSON."""
    if isinstance(item, dict):
        item = {name: value for name, value in item.items() if name not in BOOKKEEPING_FIELDS}
        if item.keys() <= {"type", "text"}:
            item = item.get("text", item)
    if isinstance(item, str):
        return item
    return ENCODED_DATA.sub("...", json.dumps(item, ensure_ascii=False, default=str))


def _as_list_of_parts(value: Any) -> Any:
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    return [value] if isinstance(value, dict) else value


def _part_or_text(part: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(part)
    except ValidationError:
        log.debug("A part of a message is not understood, so it goes on as text.")
        return validate({"type": "text", "text": as_text(part)})


def _messages_or_text(messages: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(messages)
    except ValidationError as error:
        odd = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
        if not odd or not isinstance(messages, list):
            raise
    if _is_question(messages[-1]):
        odd.discard(len(messages) - 1)  # its sender can still correct it
    log.info("Messages that are not understood go on as text: %s", sorted(odd)[:20])
    return validate(
        [_as_text_message(item) if index in odd else item for index, item in enumerate(messages)]
    )


def _is_question(item: Any) -> bool:
    """Returns whether an item is a message from a person, and not from a model or a tool."""
    if not isinstance(item, dict):
        return True
    is_message = item.get("type") in (None, "message")
    return is_message and item.get("role") not in ("assistant", "tool", "function")


def _as_text_message(item: Any) -> dict[str, str]:
    role = item.get("role") if isinstance(item, dict) else None
    return {"role": "assistant" if role == "assistant" else "user", "content": as_text(item)}


# A message's content, which may also be a plain string. An invalid part becomes a text part.
Parts = Annotated[
    list[Annotated[Item, WrapValidator(_part_or_text)]],
    BeforeValidator(_as_list_of_parts),
    OR_STRING,
]
# A conversation. An invalid message becomes one with plain text, unless it is the new question.
Messages = Annotated[list[Item], WrapValidator(_messages_or_text)]
