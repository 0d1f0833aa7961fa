"""Reads the author's note in a SillyTavern chat's metadata."""

from dataclasses import dataclass

from ...store.records import DEFAULT_NOTE_DEPTH, MAX_NOTE_DEPTH
from ..fields import Fields
from ..parsed import macro_notes

# The values of note_position that mean after and before the character, and not among the messages.
POSITIONS_BEFORE_CHAT = (0, 2)
OTHER_ROLES = {1: "the user's", 2: "the assistant's"}


@dataclass(frozen=True)
class AuthorsNote:
    text: str = ""
    depth: int = DEFAULT_NOTE_DEPTH
    # What the import's result says about the settings that could not be carried over.
    remarks: tuple[str, ...] = ()


def read_authors_note(metadata: Fields) -> AuthorsNote:
    text = metadata.text("note_prompt").replace("\r\n", "\n")
    if not text.strip():
        return AuthorsNote()
    interval = metadata.position("note_interval")
    if interval == 0:
        return AuthorsNote(remarks=("The author's note is left out, as it was switched off.",))

    remarks = []
    depth = metadata.position("note_depth")
    if metadata.position("note_position") in POSITIONS_BEFORE_CHAT:
        depth = MAX_NOTE_DEPTH
        remarks.append(
            "The author's note stood beside the character's description. Here it has the "
            "greatest depth, which puts it just before the messages."
        )
    elif depth is None:
        depth = DEFAULT_NOTE_DEPTH
        if metadata.get("note_depth") is not None:
            remarks.append(f"The author's note has no valid depth, so it gets {depth}.")
    if interval and interval > 1:
        remarks.append(
            f"The author's note was sent once in {interval} messages. Here it is in every prompt."
        )
    role = OTHER_ROLES.get(metadata.position("note_role") or 0)
    if role:
        remarks.append(f"The author's note was {role} message. Here it is a system message.")
    return AuthorsNote(text, min(depth, MAX_NOTE_DEPTH), (*remarks, *macro_notes([text])))
