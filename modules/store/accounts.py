"""Accounts and their sessions, as they are stored."""

import secrets
import time
from dataclasses import dataclass

from ..owners import LOCAL_OWNER, Owner
from .database import Database


@dataclass(frozen=True)
class Account:
    name: str
    owner: Owner
    is_admin: bool
    password: str | None
    is_flagged: bool


class AccountStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, Account]:
        with self._database.transaction() as sql:
            rows = sql.execute("SELECT * FROM accounts ORDER BY rowid").fetchall()
        return {
            r["name"]: Account(
                r["name"], r["owner"], bool(r["is_admin"]), r["password"], bool(r["is_flagged"])
            )
            for r in rows
        }

    def ensure(self, name: str) -> Account:
        """The first one ever is an admin, and has what was stored before there were accounts."""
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
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM sessions WHERE ends_at < ?", [now := time.time()])
            sql.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?)", [token, name, password, now + seconds]
            )

    def session(self, token: str) -> tuple[str, str] | None:
        """Its name, and the password's hash at the time."""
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
