"""Keeps disk space in reserve for deleting, and gives freed space back to the disk.

SQLite writes every change to its log first, so even a deletion needs room.
"""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ..errors import StorageFailed

T = TypeVar("T")

RESERVE_BYTES = 16 * 2**20
# How many pages one step rewrites, so that the log stays far smaller than the reserve.
STEP_PAGES = 256
SEARCH_INDEXES = ("message_words", "passage_words")


class DiskSpace:
    """The space of one database. Its reserve is a file that takes up room until that is needed."""

    def __init__(
        self,
        database: Path | None,
        exclusive: Callable[[], AbstractContextManager[sqlite3.Connection]],
    ) -> None:
        self._reserve = database.with_suffix(".reserve") if database else None
        self._exclusive = exclusive
        self._keeps_reserve = False

    def is_full(self) -> bool:
        return bool(self._reserve and shutil.disk_usage(self._reserve.parent).free < RESERVE_BYTES)

    def keep_reserve(self) -> None:
        """Makes the reserve, and makes it again whenever it has been used."""
        self._keeps_reserve = True
        self._fill_reserve()

    def release_reserve(self) -> bool:
        """Deletes the reserve. Returns whether there was one."""
        if self._reserve:
            with suppress(OSError):
                self._reserve.unlink()
                return True
        return False

    def with_reserve(self, write: Callable[[], T]) -> T:
        """Runs a small transaction that must work on a full disk. It may be run twice."""
        with suppress(StorageFailed):
            return write()
        with self._using_reserve():
            return write()

    def free(self, delete: Callable[[], T], in_steps: Iterable[object] = ()) -> T:
        """Runs a deletion, even on a full disk, and gives the space back to the disk.

        If the reserve is too small for the deletion, `in_steps` is iterated first. Each of its
        steps should delete a part.
        """
        with self._exclusive() as connection:
            if not self._reserve or connection.in_transaction:
                return delete()
            if self.is_full():
                return self._free_with_reserve(delete, in_steps)
            deleted = self.with_reserve(delete)  # a quota does not show in the disk's free space
            with suppress(sqlite3.OperationalError):  # it is deleted all the same
                shrink(connection)
            return deleted

    def _free_with_reserve(self, delete: Callable[[], T], in_steps: Iterable[object]) -> T:
        with self._using_reserve() as connection:
            try:
                deleted = delete()
            except StorageFailed:
                empty_log(connection)
                for _ in in_steps:
                    empty_log(connection)
                deleted = delete()
            for step in (empty_log, shrink, compact_search_indexes, shrink):
                with suppress(sqlite3.OperationalError):
                    step(connection)
            return deleted

    @contextmanager
    def _using_reserve(self) -> Iterator[sqlite3.Connection]:
        with self._exclusive() as connection:
            self.release_reserve()
            with suppress(sqlite3.OperationalError):
                empty_log(connection)
            # Some builds overwrite every freed page, which takes as much room as is deleted.
            [erases] = connection.execute("PRAGMA secure_delete").fetchone()
            connection.execute("PRAGMA secure_delete = FAST")
            try:
                yield connection
            finally:
                connection.execute(f"PRAGMA secure_delete = {erases}")
                self._fill_reserve()

    def _fill_reserve(self) -> None:
        """Grows the reserve to its full size, or as far as leaves some room for new messages."""
        if self._reserve and self._keeps_reserve:
            with suppress(OSError), self._reserve.open("ab") as file:
                spare = shutil.disk_usage(self._reserve.parent).free * 7 // 8
                # Zeros would take no room on a file system that compresses.
                file.write(os.urandom(max(min(RESERVE_BYTES - file.tell(), spare), 0)))


def empty_log(connection: sqlite3.Connection) -> None:
    """Moves the log into the database, unless that would have to wait for a reader."""
    [timeout] = connection.execute("PRAGMA busy_timeout").fetchone()
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        connection.execute(f"PRAGMA busy_timeout = {timeout}")


def shrink(connection: sqlite3.Connection) -> None:
    """Gives the database's free pages back to the disk."""
    [free_pages] = connection.execute("PRAGMA freelist_count").fetchone()
    for _ in range(0, free_pages, STEP_PAGES):
        connection.executescript(f"PRAGMA incremental_vacuum({STEP_PAGES})")
        empty_log(connection)


def compact_search_indexes(connection: sqlite3.Connection) -> None:
    """Drops deleted text from the search indexes, which a deletion at first only makes larger."""
    for index in SEARCH_INDEXES:
        # A negative count starts a merge of the whole index, and positive ones carry it on.
        pages = -STEP_PAGES
        is_merged = False
        while not is_merged:
            before = connection.total_changes
            connection.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('merge', ?)", [pages])
            empty_log(connection)
            is_merged = connection.total_changes - before < 2
            pages = STEP_PAGES


def allow_shrinking(connection: sqlite3.Connection) -> None:
    """Rewrites a database of release 0.1.0, whose file could only grow, if there is room to."""
    [can_shrink] = connection.execute("PRAGMA auto_vacuum").fetchone()
    if not can_shrink:
        with suppress(sqlite3.OperationalError):
            connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            empty_log(connection)
