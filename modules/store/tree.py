"""One chat's messages: retries and edits are siblings, and a branch is a conversation.

Rows change one by one, so no history is ever written back whole. A message's id is always larger
than its parent's, so order by id is order along a branch.
"""

import json
import time
from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import NotFound
from .database import Database
from .records import Content, Message
from .rows import as_json, fields

# The unary plus keeps SQLite from walking the whole chat's index to find one id.
ANCESTORS = """
    WITH RECURSIVE branch (id, parent_id) AS (
        SELECT id, parent_id FROM messages WHERE id = :id AND +chat_id = :chat
        UNION ALL SELECT m.id, m.parent_id FROM messages m JOIN branch ON m.id = branch.parent_id
        LIMIT :limit
    ) SELECT id FROM branch ORDER BY id"""
DESCENDANTS = """
    WITH RECURSIVE subtree (id) AS (
        SELECT id FROM messages WHERE id = :id AND +chat_id = :chat
        UNION ALL SELECT m.id FROM subtree JOIN messages m
            ON m.chat_id = :chat AND m.parent_id = subtree.id
    ) SELECT id FROM subtree ORDER BY id"""
LISTED = "+chat_id = :chat AND id IN (SELECT value FROM json_each(:ids))"
NEWEST_END = f"""
    SELECT id FROM messages m WHERE {LISTED}
    AND NOT EXISTS (SELECT 1 FROM messages WHERE chat_id = :chat AND parent_id = m.id)
    ORDER BY created_at DESC, id DESC LIMIT 1"""
WITHOUT_TRACE = "id, chat_id, parent_id, role, state, parts, details, created_at"
NOT_HERE = "That message is no longer in this chat. Reload the page."


class MessageTree:
    def __init__(self, database: Database, chat_id: str) -> None:
        self._database = database
        self._chat_id = chat_id

    def __getitem__(self, message_id: int) -> Message:
        if found := self.messages([message_id]):
            return found[0]
        raise NotFound(NOT_HERE)

    def messages(self, ids: Sequence[int] | None = None, traces: bool = True) -> list[Message]:
        """Oldest first. Without `ids`, every version of every message."""
        columns = "*" if traces else WITHOUT_TRACE
        condition = "chat_id = :chat" if ids is None else LISTED
        rows = self._run(
            f"SELECT {columns} FROM messages WHERE {condition} ORDER BY id", ids=json.dumps(ids)
        )
        return [Message.model_validate(fields(row)) for row in rows]

    def branch_ids(self, last_id: int | None, limit: int = -1) -> list[int]:
        """From the chat's first message to this one, or the last `limit` of them."""
        return self._ids(ANCESTORS, id=last_id, limit=limit)

    def branch(self, last_id: int | None) -> list[Message]:
        return self.messages(self.branch_ids(last_id), traces=False)

    def child_ids(self, parent_id: int | None) -> list[int]:
        """The versions of the message that follows this one."""
        query = "SELECT id FROM messages WHERE chat_id = :chat AND parent_id IS :id"
        return self._ids(f"{query} ORDER BY created_at, id", id=parent_id)

    def subtree_ids(self, message_id: int) -> list[int]:
        """This message, and all that follow from it."""
        if found := self._ids(DESCENDANTS, id=message_id):
            return found
        raise NotFound(NOT_HERE)

    def newest_under(self, message_id: int) -> int:
        """Of the branches that go through this message, the end that was written last."""
        return self._ids(NEWEST_END, ids=json.dumps(self.subtree_ids(message_id)))[0]

    def add(
        self, parent_id: int | None, content: Content, created_at: float | None = None
    ) -> Message:
        return self._insert(None, parent_id, content, created_at or time.time())

    def append(self, parent_id: int | None, content: Content) -> Message:
        """Add a message, and make it the end of the branch on show."""
        with self._database.transaction():
            message = self.add(parent_id, content)
            self._run(
                "UPDATE chats SET head_id = :id, updated_at = :now WHERE id = :chat",
                id=message.id,
                now=message.created_at,
            )
        return message

    def set_head(self, message_id: int | None) -> None:
        self._run("UPDATE chats SET head_id = :id WHERE id = :chat", id=message_id)

    def update(self, message: Message) -> None:
        """Does nothing if the message has been deleted."""
        with self._database.transaction():
            if self._run(
                "UPDATE messages SET state = :state, parts = :parts, details = :details,"
                " trace = :trace, created_at = :created_at WHERE id = :id RETURNING id",
                id=message.id,
                created_at=message.created_at,
                **_columns(message),
            ):
                self._index(message)

    def move(self, ids: Sequence[int], parent_id: int | None) -> None:
        query = f"UPDATE messages SET parent_id = :parent WHERE {LISTED}"
        self._run(query, ids=json.dumps(ids), parent=parent_id)

    def remove(self, ids: Sequence[int]) -> None:
        self._run(f"DELETE FROM messages WHERE {LISTED}", ids=json.dumps(ids))

    def put_back(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._insert(message.id, message.parent_id, message, message.created_at)

    def _insert(
        self, message_id: int | None, parent_id: int | None, content: Content, created_at: float
    ) -> Message:
        with self._database.transaction():
            [row] = self._run(
                "INSERT INTO messages VALUES"
                " (:id, :chat, :parent, :role, :state, :parts, :details, :created_at, :trace)"
                " RETURNING id",
                id=message_id,
                parent=parent_id,
                role=content.role,
                created_at=created_at,
                **_columns(content),
            )
            message = Message(
                **{name: getattr(content, name) for name in Content.model_fields},
                id=row["id"],
                chat_id=self._chat_id,
                parent_id=parent_id,
                created_at=created_at,
            )
            self._index(message)
        return message

    def _index(self, message: Message) -> None:
        if message.state != "streaming":
            query = "REPLACE INTO message_words (rowid, words) VALUES (:id, searchable(:text))"
            self._run(query, id=message.id, text=message.text)

    def _ids(self, query: str, **values: Any) -> list[int]:
        return [row["id"] for row in self._run(query, **values)]

    def _run(self, query: str, **values: Any) -> list[Any]:
        with self._database.transaction() as sql:
            return sql.execute(query, {"chat": self._chat_id, **values}).fetchall()


def _columns(content: Content) -> dict[str, str | None]:
    return {
        "state": content.state,
        "parts": as_json(content.parts),
        "details": content.details.model_dump_json(exclude_defaults=True),
        "trace": as_json(content.trace) if content.trace else None,
    }
