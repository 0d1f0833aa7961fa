"""Stores what the Lab keeps, such as results and picks, as records in JSON."""

import secrets
from typing import Generic, TypeVar

from ..errors import NotFound
from ..owners import Owner
from .database import Database
from .records import Record

AnyRecord = TypeVar("AnyRecord", bound=Record)

SAVE = """
    INSERT INTO lab_records (owner, kind, id, data) VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET data = excluded.data"""


class LabRecords(Generic[AnyRecord]):
    """Every owner's records of one kind. `kind` is stored, so it must never change."""

    def __init__(self, database: Database, kind: str, record_type: type[AnyRecord]) -> None:
        self._database = database
        self._kind = kind
        self._type = record_type

    def add(self, owner: Owner, record: AnyRecord) -> str:
        record_id = secrets.token_hex(8)
        self.save(owner, record_id, record)
        return record_id

    def save(self, owner: Owner, record_id: str, record: AnyRecord) -> None:
        with self._database.transaction() as sql:
            sql.execute(SAVE, [owner, self._kind, record_id, record.model_dump_json()])

    def get(self, owner: Owner, record_id: str) -> AnyRecord:
        query = "SELECT data FROM lab_records WHERE owner = ? AND kind = ? AND id = ?"
        with self._database.transaction() as sql:
            row = sql.execute(query, [owner, self._kind, record_id]).fetchone()
        if row is None:
            raise NotFound(f"That {self._kind} is no longer here.")
        return self._type.model_validate_json(row["data"])

    def all(self, owner: Owner) -> dict[str, AnyRecord]:
        """Returns an owner's records by id, oldest first."""
        query = "SELECT id, data FROM lab_records WHERE owner = ? AND kind = ? ORDER BY rowid"
        with self._database.transaction() as sql:
            rows = sql.execute(query, [owner, self._kind]).fetchall()
        return {row["id"]: self._type.model_validate_json(row["data"]) for row in rows}

    def delete(self, owner: Owner, record_id: str) -> None:
        query = "DELETE FROM lab_records WHERE owner = ? AND kind = ? AND id = ?"
        with self._database.transaction() as sql:
            sql.execute(query, [owner, self._kind, record_id])
