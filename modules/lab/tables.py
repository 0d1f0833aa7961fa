"""Writes the Lab's tables as CSV for spreadsheets."""

import csv
import io
from collections.abc import Sequence

from ..types import Json

# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(rows: Sequence[Json]) -> bytes:
    """Returns rows that have the same keys, in UTF-8 with the mark that Excel needs."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(rows[0] if rows else ())
    writer.writerows(map(_inert, row.values()) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
