"""Reads all versions of TextGen's histories: rows of [user, bot], with versions in `metadata`."""

import html
import re
from collections.abc import Iterator

from ...store.records import ChatCharacter, ChatSettings, Role
from ..chat_tree import ImportedTurn, Transcript, digest, paragraphs
from ..fields import Fields
from ..parsed import ParsedChat
from ..sources import SourceFile
from ..times import STAMP, parse_time

# Stands where the user's message would be, in the greeting's row.
GREETING_MARK = "<|BEGIN-VISIBLE-CHAT|>"
SIDES: tuple[Role, Role] = ("user", "assistant")
PERSISTENT = re.compile(r"(.+)_persistent|persistent(?:_(.+))?")


def recognises(record: Fields) -> bool:
    if record.has("internal", "visible", "data_visible"):
        return True
    rows = record.get("data")
    return isinstance(rows, list) and all(isinstance(row, list) for row in rows)


def read(record: Fields) -> Iterator[ParsedChat]:
    transcript = Transcript(record.where)
    metadata = record.part("metadata")
    rows = list(_rows(record))
    for number, row in enumerate(rows):
        for role, text in zip(SIDES, row, strict=True):
            _add(role, text, metadata.part(f"{role}_{number}"), transcript)
    source = record.source
    stamp = STAMP.search(source.stem)
    character = _character(source)
    is_unnamed = stamp or PERSISTENT.fullmatch(source.stem)
    first_question = 1 if rows and rows[0][0] in (GREETING_MARK, "") else 0
    first_time = metadata.part(f"user_{first_question}").text("timestamp")
    # Many chats start with the same words, so a time or the character is hashed too.
    discriminator = first_time or (stamp[0] if stamp else character) or ""
    yield transcript.finish(
        f"textgen:{digest(transcript.opening(), discriminator)}",
        "" if is_unnamed else source.stem,
        has_id=False,
        character=ChatCharacter(id=character, name=character) if character else None,
        settings=ChatSettings(mode="instruct" if source.folder == "instruct" else None),
        created_at=parse_time(stamp[0]) if stamp else None,
    )


def _rows(record: Fields) -> Iterator[list[str]]:
    """Yields each row's two texts.

    They are the texts that the model read, unless the file has only the HTML-escaped copy that was
    displayed.
    """
    for key in ("internal", "data", "visible", "data_visible"):
        rows = record.entries(key)
        if rows:
            break
    for number, row in enumerate(rows, start=1):
        where = f"row {number} of {key}"
        if not isinstance(row, list) or len(row) < len(SIDES):
            raise record.invalid(where, "a pair of texts")
        # Some versions add a third cell, of metadata.
        if any(isinstance(cell, str) and cell for cell in row[len(SIDES) :]):
            raise record.invalid(where, "a pair of texts")
        texts = [record.as_text(cell, f"each half of {where}") for cell in row[: len(SIDES)]]
        yield [html.unescape(text) for text in texts] if key.endswith("visible") else texts


def _add(role: Role, text: str, metadata: Fields, transcript: Transcript) -> None:
    """Adds one side of a row to the transcript, with its versions and attachments."""
    documents = []
    for file in metadata.parts("attachments"):
        if file.has("image_data", "image_id"):
            transcript.leave_out("image")
        else:
            documents.append(transcript.attachment_text(file.text("name"), file.text("content")))
    steps = metadata.parts("tool_sequence")
    transcript.leave_out("tool call", sum(len(step.entries("tool_calls")) for step in steps))
    transcript.leave_out("tool result", sum(step.text("role") == "tool" for step in steps))

    def turn(text: str, info: Fields) -> ImportedTurn:
        full_text = paragraphs([text, *documents])
        model = info.text("model_name")
        time = info.time("timestamp")
        return ImportedTurn(role, full_text, "", model, time).with_reasoning_split()

    versions = [turn(version.text("content"), version) for version in metadata.parts("versions")]
    if text != GREETING_MARK and (text or versions or metadata.get("attachments")):
        transcript.append(
            turn(text, metadata), versions, metadata.position("current_version_index")
        )


def _character(source: SourceFile) -> str | None:
    """Returns the character's name, which only the file's folder or its name gives."""
    if source.path.parent.parent.name.lower() == "chat":
        return source.path.parent.name
    match = PERSISTENT.fullmatch(source.stem)
    if not match:
        return None
    name = match[1] or match[2]
    return None if name in ("None", "instruct") else name
