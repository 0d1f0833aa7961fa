"""Stores accounts and their sessions."""

import secrets
import time
from dataclasses import dataclass

from ..owners import LOCAL_OWNER, Owner
from .database import Database


@dataclass(frozen=True)
class Account:
    """A stored account.

    `password` is a hash, or None if none is stored. `is_flagged` means that --gradio-auth gave the
    account at the last start.
    """

    name: str
    owner: Owner
    is_admin: bool
    password: str | None
    is_flagged: bool


class AccountStore:
    """Reads and writes the tables of accounts and sessions."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, Account]:
        """Returns every account by name, oldest first, including those that were removed."""
        with self._database.transaction() as sql:
            rows = sql.execute("SELECT * FROM accounts ORDER BY rowid").fetchall()
        return {
            row["name"]: Account(
                row["name"],
                row["owner"],
                bool(row["is_admin"]),
                row["password"],
                bool(row["is_flagged"]),
            )
            for row in rows
        }

    def ensure(self, name: str) -> Account:
        """Returns the account with this name, and creates it first if necessary.

        The first account ever is an admin, and owns what was stored before there were accounts.
        """
        with self._database.transaction() as sql:
            is_first = not self.all()
            owner = LOCAL_OWNER if is_first else secrets.token_hex(8)
            sql.execute(
                "INSERT OR IGNORE INTO accounts VALUES (?, ?, ?, NULL, 0)", [name, owner, is_first]
            )
            return self.all()[name]

    def save(self, account: Account) -> None:
        with self._database.transaction() as sql:
            sql.execute(
                "UPDATE accounts SET is_admin = ?, password = ?, is_flagged = ? WHERE name = ?",
                [account.is_admin, account.password, account.is_flagged, account.name],
            )

    def open_session(self, token: str, name: str, password: str, seconds: float) -> None:
        """Stores a session that lasts for `seconds`, and deletes those that have expired."""

        def store() -> None:
            with self._database.transaction() as sql:
                now = time.time()
                sql.execute("DELETE FROM sessions WHERE ends_at < ?", [now])
                row = [token, name, password, now + seconds]
                sql.execute("INSERT INTO sessions VALUES (?, ?, ?, ?)", row)

        # Otherwise nobody could sign in to make room on a full disk.
        self._database.space.with_reserve(store)

    def session(self, token: str) -> tuple[str, str] | None:
        """Returns a live session's account name and its password hash at sign-in, or None."""
        with self._database.transaction() as sql:
            query = "SELECT name, password FROM sessions WHERE token = ? AND ends_at > ?"
            row = sql.execute(query, [token, time.time()]).fetchone()
        return (row["name"], row["password"]) if row else None

    def close_session(self, token: str) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM sessions WHERE token = ?", [token])

    def close_all_sessions(self) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM sessions")
