"""Merges an export's author's note into a stored chat, and keeps what was changed here."""

import hashlib
from typing import Literal

from .chats import ChatStore
from .records import Chat, ChatSettings

# Each note that an import has brought is recorded as an origin that belongs to no message.
PREFIX = "authors-note:"
NO_MESSAGE = 0

NoteOutcome = Literal["taken", "left out"]


def merge_authors_note(
    store: ChatStore, chat: Chat, exported: ChatSettings, is_export_older: bool
) -> NoteOutcome | None:
    """Gives the chat the export's note, unless its own was written, edited or deleted here.

    Returns None if the export has no note that is news to the chat.
    """
    if not exported.authors_note:
        return None
    tree = store.tree(chat)
    imported = tree.origins(PREFIX)
    ours = _origin(chat.settings)
    theirs = _origin(exported)
    tree.set_origin(NO_MESSAGE, theirs)
    if ours == theirs:
        return None
    is_untouched = ours in imported and not is_export_older
    is_first = not chat.settings.authors_note and theirs not in imported
    if not (is_untouched or is_first):
        return None if theirs in imported else "left out"
    note = exported.model_dump(include={"authors_note", "authors_note_depth"})
    store.change(chat, settings=chat.settings.model_copy(update=note))
    return "taken"


def _origin(settings: ChatSettings) -> str:
    note = f"{settings.authors_note_depth} {settings.authors_note}"
    return PREFIX + hashlib.sha256(note.encode()).hexdigest()[:32]
