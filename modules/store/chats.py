"""Chats, each a tree of messages. Rows change one by one: no history is written back whole."""

import json
import secrets
import sqlite3
import time
from contextlib import AbstractContextManager
from typing import Any

from pydantic_core import to_json

from ..errors import NotFound
from ..owners import Owner
from .database import Database
from .records import Chat, ChatCharacter, ChatSettings, Message, Role, State, TextPart

JSON_COLUMNS = {"character", "settings", "parts", "details"}


def _fields(row: sqlite3.Row) -> dict[str, Any]:
    return {k: json.loads(v) if v and k in JSON_COLUMNS else v for k, v in dict(row).items()}


def _json(value: object) -> str:
    return to_json(value).decode()


class ChatStore:
    """Chats are found by owner. Whoever holds a Chat or a Message has passed that check."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def atomically(self) -> AbstractContextManager[object]:
        return self._database.transaction()

    def create(self, owner: Owner, title: str, character: ChatCharacter | None) -> Chat:
        chat_id, now = secrets.token_hex(8), time.time()
        with self._database.transaction() as sql:
            sql.execute(
                "INSERT INTO chats VALUES (?, ?, ?, ?, '{}', NULL, ?, ?)",
                [chat_id, owner, title, character and _json(character), now, now],
            )
            return self.get(owner, chat_id)

    def get(self, owner: Owner, chat_id: str) -> Chat:
        with self._database.transaction() as sql:
            row = sql.execute(
                "SELECT * FROM chats WHERE owner = ? AND id = ?", [owner, chat_id]
            ).fetchone()
        if row is None:
            raise NotFound("That chat does not exist. It may have been deleted.")
        return Chat.model_validate(_fields(row))

    def recent(self, owner: Owner, limit: int) -> list[Chat]:
        with self._database.transaction() as sql:
            rows = sql.execute(
                "SELECT * FROM chats WHERE owner = ? ORDER BY updated_at DESC LIMIT ?",
                [owner, limit],
            )
            return [Chat.model_validate(_fields(row)) for row in rows]

    def delete(self, chat: Chat) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM chats WHERE id = ?", [chat.id])

    def set_settings(self, chat: Chat, settings: ChatSettings) -> None:
        with self._database.transaction() as sql:
            sql.execute("UPDATE chats SET settings = ? WHERE id = ?", [_json(settings), chat.id])

    def set_head(self, message: Message) -> None:
        with self._database.transaction() as sql:
            sql.execute("UPDATE chats SET head_id = ? WHERE id = ?", [message.id, message.chat_id])

    def messages(self, chat: Chat) -> list[Message]:
        """Every version of every message, oldest first."""
        with self._database.transaction() as sql:
            rows = sql.execute("SELECT * FROM messages WHERE chat_id = ? ORDER BY id", [chat.id])
            return [Message.model_validate(_fields(row)) for row in rows]

    def append(
        self, chat: Chat, parent_id: int | None, role: Role, text: str, state: State = "done"
    ) -> Message:
        """Add a message, and make it the end of the branch on show."""
        now = time.time()
        with self._database.transaction() as sql:
            added = sql.execute(
                "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, '{}', ?)",
                [chat.id, parent_id, role, state, _json([TextPart(text=text)]), now],
            ).lastrowid
            sql.execute(
                "UPDATE chats SET head_id = ?, updated_at = ? WHERE id = ?", [added, now, chat.id]
            )
            row = sql.execute("SELECT * FROM messages WHERE id = ?", [added]).fetchone()
        return Message.model_validate(_fields(row))

    def update(self, message: Message) -> None:
        with self._database.transaction() as sql:
            sql.execute(
                "UPDATE messages SET state = ?, parts = ?, details = ? WHERE id = ?",
                [message.state, _json(message.parts), _json(message.details), message.id],
            )

    def end_unfinished(self, ending: str) -> None:
        """Settle the replies that were growing when the server last stopped."""
        with self._database.transaction() as sql:
            sql.execute(
                "UPDATE messages SET state = 'stopped', details = json_set(details, '$.ending', ?)"
                " WHERE state = 'streaming'",
                [ending],
            )
