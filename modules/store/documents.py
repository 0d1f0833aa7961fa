"""Stores documents and their passages, with a full-text index and embedding vectors."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ..owners import Owner
from .database import Database
from .records import SourcePassage
from .words import searchable, words

MAX_QUERY_WORDS = 64
BATCH_SIZE = 200
# Starts the id of a document that is a message's text.
MESSAGE_PREFIX = "message-"
# A document's size is written last, so it shows that all passages are stored.
IS_COMPLETE = "characters > 0"
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"
SELECT_SOURCES = (
    "SELECT document_id, name, iif(pages, page, NULL) AS page, text FROM passages"
    " JOIN documents ON documents.id = document_id"
)


@dataclass(frozen=True)
class Document:
    """A document's row. Until it is in a collection or a chat, it is an unsent attachment."""

    id: str
    owner: Owner
    name: str
    collection: str | None = None
    chat_id: str | None = None
    pages: int = 0
    characters: int = 0
    embedder: str | None = None
    # What the user should know about its text, such as the encoding that was guessed.
    note: str | None = None
    created_at: float = field(default_factory=time.time)
    # The message whose text it is. Such a document is only there for recall, and is never shown.
    message_id: int | None = None


COLUMNS = ", ".join(column.name for column in fields(Document))
# Identifies a passage: its document's id, and its own.
Key = tuple[str, int]


def delete_passages(database: Database, condition: str, value: str) -> Iterator[None]:
    """Deletes the passages of the documents that meet a condition, yielding after each batch."""
    with database.transaction() as sql:
        sql.execute(f"UPDATE documents SET characters = 0 WHERE {condition}", [value])
    passages = (
        f"SELECT id FROM passages WHERE document_id IN (SELECT id FROM documents WHERE {condition})"
    )
    yield from database.repeat(
        f"DELETE FROM passages WHERE id IN ({passages} LIMIT {BATCH_SIZE})", value
    )


class DocumentStore:
    """Stores documents. Those of a temporary chat go in its database, as their ids show."""

    def __init__(self, database_of: Callable[[str], Database]) -> None:
        self._database_of = database_of

    def add(self, document: Document, passages: Sequence[tuple[int, str]]) -> None:
        """Stores a document and its passages, each a page number (from 1) and a text.

        Passages are written in batches, so that other threads can use the database in between.
        """
        key = document.id
        values = vars(replace(document, characters=0)).values()
        placeholders = ", ".join("?" * len(values))
        # An earlier failure may have left a part of it.
        self._run(key, "DELETE FROM documents WHERE id = ?", key)
        self._run(key, f"INSERT INTO documents ({COLUMNS}) VALUES ({placeholders})", *values)
        for start in range(0, len(passages), BATCH_SIZE):
            batch = [
                (page, text, searchable(text))
                for page, text in passages[start : start + BATCH_SIZE]
            ]
            with self._database_of(key).transaction() as sql:
                for page, text, search_words in batch:
                    query = "INSERT INTO passages (document_id, page, text) VALUES (?, ?, ?)"
                    row_id = sql.execute(query, [key, page, text]).lastrowid
                    sql.execute(
                        "INSERT INTO passage_words (rowid, words) VALUES (?, ?)",
                        [row_id, search_words],
                    )
        self._run(key, "UPDATE documents SET characters = ? WHERE id = ?", document.characters, key)

    def get(self, owner: Owner, document_id: str) -> Document | None:
        query = f"SELECT {COLUMNS} FROM documents WHERE {IS_COMPLETE} AND owner = ? AND id = ?"
        rows = self._run(document_id, query, owner, document_id)
        return Document(*rows[0]) if rows else None

    def in_collections(self, owner: Owner) -> list[Document]:
        """Returns the owner's documents that are in a collection, by collection and name."""
        query = (
            f"SELECT {COLUMNS} FROM documents"
            f" WHERE {IS_COMPLETE} AND owner = ? AND collection NOTNULL ORDER BY collection, name"
        )
        return [Document(*row) for row in self._run("", query, owner)]

    def of_messages(self, chat_id: str) -> list[Document]:
        """Returns the documents that are the texts of a chat's messages, on any branch."""
        query = f"SELECT {COLUMNS} FROM documents WHERE chat_id = ? AND message_id NOTNULL"
        return [Document(*row) for row in self._run(chat_id, query, chat_id)]

    def namesakes(self, document: Document) -> list[Document]:
        """Returns the stored documents that have its name, in its collection."""
        query = (
            f"SELECT {COLUMNS} FROM documents"
            f" WHERE {IS_COMPLETE} AND owner = ? AND collection = ? AND name = ? COLLATE NOCASE"
        )
        rows = self._run("", query, document.owner, document.collection, document.name)
        return [Document(*row) for row in rows]

    def rename_collection(self, owner: Owner, name: str, new_name: str) -> None:
        query = "UPDATE documents SET collection = ? WHERE owner = ? AND collection = ?"
        self._run("", query, new_name, owner, name)

    def assign_to_chat(self, document_id: str, chat_id: str) -> None:
        """Assigns a document to a chat, unless it has one. It is then deleted with that chat."""
        query = "UPDATE documents SET chat_id = ? WHERE id = ? AND chat_id IS NULL"
        self._run(document_id, query, chat_id, document_id)

    def remove(self, document_id: str) -> None:
        """Deletes a document. That works on a full disk too, and makes room there."""
        database = self._database_of(document_id)
        database.space.free(
            lambda: self._run(document_id, "DELETE FROM documents WHERE id = ?", document_id),
            in_steps=delete_passages(database, "id = ?", document_id),
        )

    def remove_leftovers(self, older_than: float) -> None:
        """Deletes partly stored documents, and unsent attachments from before `older_than`."""
        is_old_and_unsent = "coalesce(collection, chat_id) IS NULL AND created_at < ?"
        self._run(
            "", f"DELETE FROM documents WHERE NOT {IS_COMPLETE} OR {is_old_and_unsent}", older_than
        )

    def passages(self, document_id: str) -> list[tuple[int, int, str]]:
        """Returns the id, page and text of each passage, in order."""
        query = "SELECT id, page, text FROM passages WHERE document_id = ? ORDER BY id"
        return [(row[0], row[1], row[2]) for row in self._run(document_id, query, document_id)]

    def pages(self, document: Document) -> tuple[str, ...]:
        """Returns the text of each page, put together from its passages."""
        pages: list[list[str]] = [[] for _ in range(document.pages or 1)]
        for _, page, text in self.passages(document.id):
            pages[page - 1].append(text)
        return tuple(map("".join, pages))

    def set_vectors(self, document_id: str, embedder: str, vectors: dict[int, bytes]) -> None:
        """Stores embedding vectors by passage id, and the name of the model that made them."""
        with self._database_of(document_id).transaction() as sql:
            pairs = [(vector, key) for key, vector in vectors.items()]
            sql.executemany("UPDATE passages SET vector = ? WHERE id = ?", pairs)
            sql.execute("UPDATE documents SET embedder = ? WHERE id = ?", [embedder, document_id])

    def vectors(self, ids: Sequence[str]) -> Iterator[tuple[Key, bytes]]:
        """Yields the key and embedding vector of each passage of these documents."""
        query = f"SELECT document_id, id, vector FROM passages WHERE document_id {IN_JSON_LIST}"
        return (((row[0], row[1]), row[2]) for row in self._run_in_each_database(ids, query))

    def keyword_search(self, ids: Sequence[str], text: str, limit: int) -> list[Key]:
        """Returns the passages that have any word of `text`, best first by BM25."""
        terms = list(dict.fromkeys(f'"{word}"' for word, *_ in words(text)))[-MAX_QUERY_WORDS:]
        query = (
            "SELECT document_id, passages.id, rank FROM passage_words"
            " CROSS JOIN passages ON passages.id = passage_words.rowid"
            f" WHERE document_id {IN_JSON_LIST} AND words MATCH ? ORDER BY rank LIMIT ?"
        )
        rows = self._run_in_each_database(ids, query, " OR ".join(terms), limit) if terms else []
        return [(row[0], row[1]) for row in sorted(rows, key=lambda row: row[2])[:limit]]

    def sources(self, keys: Sequence[Key]) -> list[SourcePassage]:
        """Returns each passage with its document's name and its page, for citing."""
        query = f"{SELECT_SOURCES} WHERE passages.id = ?"
        return [
            SourcePassage(**row)
            for document, key in keys
            for row in self._run(document, query, key)
        ]

    def all_sources(self, document_id: str) -> list[SourcePassage]:
        """Returns all of a document's passages for citing, in order."""
        query = f"{SELECT_SOURCES} WHERE document_id = ? ORDER BY passages.id"
        return [SourcePassage(**row) for row in self._run(document_id, query, document_id)]

    def _run_in_each_database(self, ids: Sequence[str], query: str, *values: Any) -> list[Any]:
        """Runs a query in each database that holds any of these documents, and joins the rows.

        The query's first parameter is the JSON list of ids.
        """
        id_by_database = {self._database_of(document_id): document_id for document_id in ids}
        rows = []
        for document_id in id_by_database.values():
            rows += self._run(document_id, query, json.dumps(ids), *values)
        return rows

    def _run(self, document_id: str, query: str, *values: Any) -> list[Any]:
        """Runs a query in the document's database. An empty id means the one on disk."""
        with self._database_of(document_id).transaction() as sql:
            return sql.execute(query, values).fetchall()
