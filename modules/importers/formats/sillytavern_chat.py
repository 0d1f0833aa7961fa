"""Reads SillyTavern's chats: a header line, then a message on each line. Swipes are versions."""

from collections.abc import Sequence
from dataclasses import replace

from ...store.records import ChatCharacter, ChatSettings, Role
from ..chat_tree import ImportedTurn, Transcript, digest
from ..fields import Fields
from ..parsed import ParsedChat, list_note
from ..sources import SourceFile
from .sillytavern_note import read_authors_note

# The placeholders that a header has where a name is missing.
PLACEHOLDER_NAMES = ("", "unused", "You", "User")
UNSUPPORTED_METADATA = {
    "world_info": "the link to a lorebook",
    "scenario": "the chat's own scenario",
    "variables": "variables",
}
GROUP_NOTE = (
    "It is a group chat. Here one assistant speaks for all, with each name before its message."
)
HIDDEN_NOTE = "Messages that SillyTavern hid from the model are ordinary messages here."


def recognises(first: Fields) -> bool:
    is_header = first.has("chat_metadata") or (
        first.has("user_name") and first.has("character_name")
    )
    return is_header or (first.has("mes") and first.has("is_user", "name"))


def read(lines: Sequence[Fields]) -> ParsedChat:
    first = lines[0]
    messages = lines if first.has("mes") else lines[1:]
    transcript = Transcript(first.source.label)
    speakers = _names(messages, "assistant") or [first.text("character_name")]
    for message in messages:
        _add(message, transcript, is_group=len(speakers) > 1)

    metadata = first.part("chat_metadata")
    left_out = (label for key, label in UNSUPPORTED_METADATA.items() if metadata.get(key))
    transcript.notes += list_note("Left out, having no equivalent", left_out)
    note = read_authors_note(metadata)
    transcript.notes += note.remarks
    if len(speakers) > 1:
        transcript.notes.append(GROUP_NOTE)
    name = speakers[0] if len(speakers) == 1 and speakers[0] not in PLACEHOLDER_NAMES else None
    user_names = [*_names(messages, "user")[-1:], first.text("user_name")]
    real_names = [user for user in user_names if user not in PLACEHOLDER_NAMES]
    return transcript.finish(
        f"sillytavern:{_identity(messages, transcript)}",
        # Until it is renamed, the file is named after its character and its time.
        "" if "@" in first.source.stem else first.source.stem,
        has_id=False,
        character=_character(name, first.source) if name else None,
        settings=ChatSettings(
            persona=real_names[0] if real_names else None,
            system_prompt=metadata.text("system_prompt"),
            authors_note=note.text,
            authors_note_depth=note.depth,
        ),
        created_at=first.time("create_date"),
    )


def _character(name: str, source: SourceFile) -> ChatCharacter:
    """Returns the chat's character, whose id is its folder's name if that is under `chats`.

    Cards can share a name, but a folder of chats is named after one card's file.
    """
    folder = source.path.parent
    return ChatCharacter(id=folder.name if folder.parent.name == "chats" else name, name=name)


def _identity(messages: Sequence[Fields], transcript: Transcript) -> str:
    """Returns a hash of the chat's start, which identifies it across imports.

    A branch or a checkpoint is a file that starts as its chat does, and so joins that chat.
    """
    questions = [message for message in messages if message.flag("is_user")]
    if not questions or not questions[0].time("send_date"):
        return digest(transcript.opening())
    question = questions[0]
    return digest(messages[0].text("name"), question.text("send_date"), question.text("mes"))


def _names(messages: Sequence[Fields], role: Role) -> list[str]:
    """Returns the distinct names of those who speak in this role, in order of appearance."""
    names = [message.text("name").strip() for message in messages if _role(message) == role]
    return list(dict.fromkeys(names))


def _role(message: Fields) -> Role:
    if message.flag("is_user"):
        return "user"
    # Narration, comments and the program's own messages have a type.
    has_type = message.part("extra").text("type") not in ("", "assistant_message")
    is_from_system = message.flag("is_system") and message.text("name").endswith("System")
    return "system" if has_type or is_from_system else "assistant"


def _add(message: Fields, transcript: Transcript, is_group: bool) -> None:
    """Adds a message to the transcript, with its swipes as versions."""
    if not message.has("mes"):
        raise message.invalid("mes", "there, with the message's text")
    role = _role(message)
    extra = message.part("extra")
    speaker = f"{message.text('name')}: " if is_group and role == "assistant" else ""

    def turn(text: str, info: Fields) -> ImportedTurn:
        details = info.part("extra")
        plain = ImportedTurn(
            role, text, details.text("reasoning"), details.text("model"), info.time("send_date")
        )
        split = plain.with_reasoning_split()
        # The Summarize extension keeps its text here. Others may use the name for something else.
        memory = details.get("memory")
        summary = memory.strip() if isinstance(memory, str) else ""
        return replace(split, text=speaker + split.text, summary=summary)

    infos = message.parts("swipe_info")
    blank = message.as_part({}, "swipe_info")
    swipes = [
        turn(message.as_text(text, "each swipe"), infos[index] if index < len(infos) else blank)
        for index, text in enumerate(message.entries("swipes"))
    ]
    transcript.append(turn(message.text("mes"), message), swipes, message.position("swipe_id"))
    transcript.leave_out("image", len(extra.entries("media")) or bool(extra.get("image")))
    transcript.leave_out("attachment", len(extra.entries("files")) or bool(extra.get("file")))
    transcript.leave_out("tool call", len(extra.entries("tool_invocations")))
    if message.flag("is_system"):
        transcript.notes.append(HIDDEN_NOTE)
