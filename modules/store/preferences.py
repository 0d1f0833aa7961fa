"""Stores small choices that should survive a restart."""

from ..owners import Owner
from .database import Database


class Preferences:
    """A key-value store of texts, for each owner."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, owner: Owner, name: str) -> str | None:
        with self._database.transaction() as sql:
            row = sql.execute(
                "SELECT value FROM preferences WHERE owner = ? AND name = ?", [owner, name]
            ).fetchone()
        return str(row["value"]) if row else None

    def set(self, owner: Owner, name: str, value: str) -> None:
        with self._database.transaction() as sql:
            sql.execute("REPLACE INTO preferences VALUES (?, ?, ?)", [owner, name, value])

    def owners(self, name: str) -> list[Owner]:
        """Returns the owners who have a preference of this name."""
        with self._database.transaction() as sql:
            rows = sql.execute("SELECT owner FROM preferences WHERE name = ?", [name])
            return [row["owner"] for row in rows]

    def delete(self, name: str) -> None:
        """Deletes a preference for every owner."""
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM preferences WHERE name = ?", [name])
