"""Opens and migrates the SQLite file, and hands out transactions."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..errors import StorageFailed
from .damage import GARBLED_SCHEMA, Health, damaged, is_damage
from .migrations import MIGRATIONS
from .space import DiskSpace, allow_shrinking
from .words import searchable

# How long to wait for another process, such as an import from the command line.
BUSY_SECONDS = 30


def copy_database(source: Path, target: Path) -> None:
    """Copies a consistent snapshot, even during writes. `target` appears only when complete."""
    temporary = target.with_name(f".saving-{target.name}")
    try:
        temporary.unlink(missing_ok=True)
        with (
            closing(sqlite3.connect(source, BUSY_SECONDS)) as old,
            closing(sqlite3.connect(temporary)) as new,
        ):
            temporary.chmod(0o600)
            old.backup(new)
        temporary.replace(target)
    except (sqlite3.Error, OSError) as error:
        with suppress(OSError):
            temporary.unlink()
        if is_damage(error):
            raise damaged(source, error) from error
        raise StorageFailed(
            f"Cannot copy {source}: {error}. Check the disk's free space."
        ) from error


class Database:
    """One SQLite connection, which threads share by taking turns."""

    def __init__(self, path: Path | None, migrations: Sequence[str] = MIGRATIONS) -> None:
        """Opens the file and migrates it. Without a path, the database is in memory."""
        self._path = path or ":memory:"
        self._lock = threading.RLock()
        self.space = DiskSpace(path, self._exclusive)
        self.health = Health(path)
        with self._storage_errors():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                if not path.exists():
                    path.touch(0o600)  # other users of the machine must not read the chats
            try:
                self._open(path, migrations)
            except sqlite3.OperationalError:
                # Opening makes two small files, for which a full disk has no room.
                if not (self.space.is_full() and self.space.release_reserve()):
                    raise
                self._open(path, migrations)

    def _open(self, path: Path | None, migrations: Sequence[str]) -> None:
        self._connection = sqlite3.connect(
            self._path, BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._connection.row_factory = sqlite3.Row
        self._connection.create_function("searchable", 1, searchable, deterministic=True)
        try:
            self._migrate(path, migrations)
        except BaseException as error:
            self._connection.close()
            if isinstance(error, UnicodeDecodeError):
                raise self.health.report(GARBLED_SCHEMA) from error
            raise

    def _migrate(self, path: Path | None, migrations: Sequence[str]) -> None:
        """Runs the migrations that the database lacks, after saving a copy of the file."""
        [version] = self._connection.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise StorageFailed(
                f"{self._path} was written by a newer Inglenook. Update Inglenook, or choose "
                "another --user-data-dir."
            )
        if path and 0 < version < len(migrations):
            copy_database(path, path.with_name(f"{path.stem}.before-version-{version + 1}.db"))
            allow_shrinking(self._connection)
        if not version:
            self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY"
        )
        for number, script in enumerate(migrations[version:], start=version + 1):
            self._connection.executescript(
                f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT"
            )

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commits the block, or rolls it back on an error. A nested one joins the outer one."""
        with self._exclusive():
            if self._connection.in_transaction:
                yield self._connection
                return
            with self._connection:
                # A plain BEGIN could not wait for another process when it comes to write.
                self._connection.execute("BEGIN IMMEDIATE")
                yield self._connection

    def repeat(self, statement: str, *values: object) -> Iterator[None]:
        """Runs a statement until it changes nothing, yielding after each of its transactions."""
        while True:
            with self.transaction() as sql:
                changed = sql.execute(statement, values).rowcount
            if not changed:
                return
            yield

    def close(self) -> None:
        self.health.close()
        with self._lock:
            self._connection.close()

    @contextmanager
    def _exclusive(self) -> Iterator[sqlite3.Connection]:
        """Yields the connection to this thread alone, without starting a transaction."""
        with self._lock, self._storage_errors():
            yield self._connection

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if is_damage(error):
                raise self.health.report(error) from error
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise StorageFailed(
                    f"Cannot save to {self._path}: the disk is full. Delete a model, a document "
                    "or a chat to make room."
                ) from error
            raise StorageFailed(
                f"Cannot use {self._path}: {error}. Check the disk's free space and the folder's "
                "permissions, or choose another --user-data-dir."
            ) from error
