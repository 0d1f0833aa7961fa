"""Finds damage in a database file, and words it for the user."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from ..errors import StorageFailed

log = logging.getLogger(__name__)

# No stored value has this many zeros in a row. A zeroed page at the end of a long value does, and
# SQLite's own check cannot see that.
ZERO_RUN = 1024
BAD_JSON = "SELECT 1 FROM messages WHERE NOT (json_valid(parts) AND json_valid(details)) LIMIT 1"
GARBLED_SCHEMA = "its schema is garbled"
# What Python and SQLite say when they meet such a value.
BAD_VALUE_MESSAGES = ("malformed JSON", "Could not decode to UTF-8")


class DatabaseDamaged(StorageFailed):
    """Some of the database's file is not as it was written."""

    status = 500
    code = "database_damaged"


def damaged(name: Path | str, detail: object) -> DatabaseDamaged:
    return DatabaseDamaged(
        f"{name} is damaged. Stop Inglenook and run its rescue command, which saves all that can "
        f"be read, or restore a backup. ({detail})"
    )


def is_damage(error: BaseException) -> bool:
    """Returns whether an error comes from the file's contents, and not from the disk's state."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    is_bad_value = isinstance(error, sqlite3.Error) and str(error).startswith(BAD_VALUE_MESSAGES)
    return is_bad_value or primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Health:
    """What is known of one database's damage, from queries and from a check in the background."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._check: tuple[threading.Thread, sqlite3.Connection] | None = None
        # The message for the first damage that was found.
        self.problem: str | None = None

    @property
    def is_checking(self) -> bool:
        return bool(self._check and self._check[0].is_alive())

    def start_check(self) -> None:
        """Starts reading the whole file, on a connection of its own so that nothing waits."""
        if self._path:
            connection = connect_read_only(self._path)
            thread = threading.Thread(target=self._run_check, args=[connection], daemon=True)
            self._check = thread, connection
            thread.start()

    def _run_check(self, connection: sqlite3.Connection) -> None:
        with suppress(sqlite3.Error):  # `close` has interrupted it
            fault = _first_fault(connection)
            if fault:
                self.report(fault)

    def report(self, detail: object) -> DatabaseDamaged:
        """Returns the error for some damage. A server logs the first, and shows it on the page."""
        error = damaged(self._path or "The database", detail)
        if self._check and not self.problem:
            self.problem = str(error)
            log.error("%s", error)
        return error

    def close(self) -> None:
        if self._check:
            thread, connection = self._check
            while thread.is_alive():
                connection.interrupt()
                thread.join(0.05)
            connection.close()


def find_damage(path: Path) -> str | None:
    """Reads a whole database without changing it. Describes its first fault, if it has one."""
    try:
        with closing(connect_read_only(path)) as connection:
            return _first_fault(connection)
    except sqlite3.Error as error:
        raise StorageFailed(f"Cannot read {path}: {error}.") from error


def connect_read_only(path: Path) -> sqlite3.Connection:
    # Path.as_uri would make a host of a Windows share's server, which SQLite refuses.
    uri = f"file:{quote(str(path), safe='')}?mode=ro"
    # Without a log, nobody has it open. Apple's SQLite then cannot read it in any other way.
    if not Path(f"{path}-wal").exists():
        uri += "&immutable=1"
    return sqlite3.connect(uri, uri=True, check_same_thread=False)


def _first_fault(connection: sqlite3.Connection) -> str | None:
    try:
        return next(_faults(connection), None)
    except UnicodeDecodeError:  # SQLite's own error has quoted it
        return GARBLED_SCHEMA
    except sqlite3.Error as error:
        if is_damage(error):
            return str(error)
        raise


def _faults(connection: sqlite3.Connection) -> Iterator[str]:
    [[verdict]] = connection.execute("PRAGMA integrity_check(1)").fetchall()
    if verdict != "ok":
        yield verdict.splitlines()[-1]
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage"
    names = [name for [name] in connection.execute(tables)]
    if not names:
        yield "it is empty"
    for table in names:
        columns = connection.execute("SELECT name FROM pragma_table_info(?)", [table])
        has_zeros = " OR ".join(f'instr(CAST("{name}" AS BLOB), :zeros)' for [name] in columns)
        query = f'SELECT 1 FROM "{table}" WHERE {has_zeros} LIMIT 1'
        if connection.execute(query, {"zeros": bytes(ZERO_RUN)}).fetchall():
            yield f"a row of {table} is partly erased"
    if "messages" in names and connection.execute(BAD_JSON).fetchall():
        yield "a message is garbled"
