"""Copies the preferences out of a database that a server may have open, without changing it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ..errors import StorageFailed
from .damage import connect_read_only
from .database import Database

# By table. Every release has had these columns.
COLUMNS = {
    "preferences": ("owner", "name", "value"),
    "failed_trials": ("model", "device", "dtype", "reason"),
}


def copy_preferences(source: Path, target: Database) -> None:
    """Copies the saved choices and the failed trials of models, if there is such a file."""
    if not source.is_file():
        return
    try:
        with closing(connect_read_only(source)) as connection:
            rows = {
                table: connection.execute(f"SELECT {', '.join(columns)} FROM {table}").fetchall()
                for table, columns in COLUMNS.items()
            }
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise StorageFailed(f"Cannot read {source}: {error}.") from error
    with target.transaction() as sql:
        for table, columns in COLUMNS.items():
            places = ", ".join("?" * len(columns))
            sql.executemany(
                f"REPLACE INTO {table} ({', '.join(columns)}) VALUES ({places})", rows[table]
            )
