"""Copies every readable row of a damaged file into the tables of a new database."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .pages import Cell, PageFile, Tree, Value

TYPES: dict[str, tuple[type, ...]] = {
    "TEXT": (str,),
    "INTEGER": (int,),
    "REAL": (int, float),
    "BLOB": (bytes,),
}
# Search indexes are left out, because they are made again.
TABLES = """
    SELECT name FROM sqlite_master AS stored
    WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND NOT EXISTS (
        SELECT 1 FROM sqlite_master
        WHERE sql LIKE 'CREATE VIRTUAL%' AND instr(stored.name, name) = 1
    )"""
SCHEMA_WIDTH = 5


@dataclass
class TableDamage:
    """What is missing from one table."""

    # The rowids of the rows whose last columns are lost.
    cut: set[int] = field(default_factory=set)
    # What the table's indexes know of each lost row, by its rowid.
    lost: dict[int, dict[str, Value]] = field(default_factory=lambda: defaultdict(dict))
    # False if rows may be missing that no index has told of.
    is_counted: bool = True


class Table:
    """A table of the new database."""

    def __init__(self, sql: sqlite3.Connection, name: str) -> None:
        self.name = name
        self._sql = sql
        self._columns = sql.execute("SELECT * FROM pragma_table_info(?)", [name]).fetchall()
        self._required = [c for c in self._columns if c["notnull"] and c["dflt_value"] is None]
        keys = [column for column in self._columns if column["pk"]]
        is_rowid = len(keys) == 1 and keys[0]["type"] == "INTEGER"
        self._rowid_name = keys[0]["name"] if is_rowid else "rowid"
        self.damage = TableDamage()

    def fits(self, cell: Cell) -> bool:
        """Returns whether a row has this table's types. Older rows lack its last columns."""
        if not self._required[-1]["cid"] < cell.width <= len(self._columns):
            return False
        return all(
            not column["notnull"] if value is None else isinstance(value, TYPES[column["type"]])
            for column, value in zip(self._columns, cell.values, strict=False)
        )

    def add(self, cell: Cell) -> None:
        names = [column["name"] for column in self._columns]
        is_added = self.insert(cell.rowid, dict(zip(names, cell.values, strict=False)))
        if is_added and cell.rowid and not cell.is_whole:
            self.damage.cut.add(cell.rowid)

    def insert(self, rowid: int | None, known: dict[str, Value]) -> bool:
        """Adds a row unless it is there. A required column that is not known is left blank."""
        row: dict[str, Value] = {
            c["name"]: "" if c["type"] == "TEXT" else 0 for c in self._required
        }
        row |= known
        if rowid is not None:
            row[self._rowid_name] = rowid
        marks = ", ".join("?" * len(row))
        statement = f"INSERT OR IGNORE INTO {self.name} ({', '.join(row)}) VALUES ({marks})"
        return bool(self._sql.execute(statement, list(row.values())).rowcount)

    @property
    def has_rowids(self) -> bool:
        query = "SELECT sql FROM sqlite_master WHERE name = ?"
        return "WITHOUT ROWID" not in self._sql.execute(query, [self.name]).fetchone()[0]


class Salvage:
    """Reads a damaged file by its own schema, and by the shape of its rows where that fails."""

    def __init__(self, file: PageFile, sql: sqlite3.Connection) -> None:
        self._file = file
        self._sql = sql
        self.tables = {name: Table(sql, name) for [name] in sql.execute(TABLES).fetchall()}
        self._trees = {name: file.tree(root) for name, root in self._roots()}

    def _roots(self) -> Iterator[tuple[str, int]]:
        schema = self._file.tree(1)
        for cell in self._cells(schema.pages if schema.is_whole else self._file.used_pages()):
            match cell.values:
                case ["table" | "index", str(name), _, int(root), *_] if cell.width == SCHEMA_WIDTH:
                    yield name, root

    def _cells(self, pages: Iterable[int]) -> Iterator[Cell]:
        for page in pages:
            yield from self._file.cells(page)

    def _tree(self, name: str) -> Tree:
        # With a whole schema, a table that it lacks is from a later release than the file.
        return self._trees.get(name) or Tree([], is_whole=self._file.tree(1).is_whole)

    def copy(self) -> None:
        """Copies the rows, and notes each table's damage."""
        broken = []
        for table in self.tables.values():
            tree = self._tree(table.name)
            is_whole = tree.is_whole
            for page in tree.pages:
                cells = [cell for cell in self._file.cells(page) if table.fits(cell)]
                is_whole = is_whole and len(cells) == self._file.cell_count(page)
                for cell in cells:
                    table.add(cell)
            if not is_whole:
                broken.append(table)
        if broken:
            self._copy_unreachable(broken)
        for table in broken:
            self._consult_indexes(table)

    def _copy_unreachable(self, broken: list[Table]) -> None:
        """Copies the pages below a damaged one, each to the table whose shape its rows have."""
        reachable = {page for tree in self._trees.values() for page in tree.pages}
        has_rowids = {table: table.has_rowids for table in broken}
        for page in self._file.used_pages():
            cells = [] if page in reachable else list(self._file.cells(page))
            for table in broken:
                if all(table.fits(c) and has_rowids[table] == bool(c.rowid) for c in cells):
                    for cell in cells:
                        table.add(cell)
                    break

    def _consult_indexes(self, table: Table) -> None:
        """Finds out which rows are lost, and those of their columns that an index holds."""
        table.damage.is_counted = False
        if not table.has_rowids:
            return
        saved = {rowid for [rowid] in self._sql.execute(f"SELECT rowid FROM {table.name}")}
        indexes = "SELECT name FROM pragma_index_list(?) WHERE NOT partial"
        for [index] in self._sql.execute(indexes, [table.name]).fetchall():
            columns = self._sql.execute("SELECT name FROM pragma_index_info(?)", [index])
            names = [name for [name] in columns]
            tree = self._tree(index)
            table.damage.is_counted |= index in self._trees and tree.is_whole
            for cell in self._cells(tree.pages):
                match cell.values:
                    case [*values, int(rowid)] if len(values) == len(names) and rowid not in saved:
                        table.damage.lost[rowid] |= dict(zip(names, values, strict=True))

    def indexed_texts(self, index: str) -> Iterator[Cell]:
        """Yields the rows of a search index: each text's words, without case or punctuation."""
        return self._cells(self._tree(f"{index}_content").pages)
