"""Reads a file of training data: JSON Lines, a JSON list, or plain text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import BadInput
from ...library.files import detect_and_decode, read_bytes
from ...library.serialization import located_json_values, parse_json
from .examples import Example, TrainingData, counted
from .rows import read_row

MAX_MEGABYTES = 500
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# As plain text, these would teach their markup.
OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".xlsx", ".pdf", ".docx", ".zip")
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
# A list, or an object that is spread over several lines.
INDENTED_START = re.compile(r"\s*(\[|\{[ \t]*\n)")


def read_data_file(path: Path) -> TrainingData:
    """Raises BadInput at the first bad row, and names its line."""
    name = path.name
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        raise BadInput(f"{name} cannot be trained on. Convert it to JSON Lines or plain text.")
    content = read_bytes(path, MAX_MEGABYTES)
    decoded = detect_and_decode(content, name) if content else None
    if not (decoded and decoded.text.strip()):
        raise BadInput(f"{name} is empty.")
    notes: tuple[str, ...] = (decoded.note,) if decoded.note else ()
    if suffix not in JSON_SUFFIXES and not JSON_START.match(decoded.text):
        return TrainingData(path.stem, [Example(name, text=decoded.text)], notes)

    rows = _spread_rows if INDENTED_START.match(decoded.text) else _rows_by_line
    examples = [read_row(row, f"{name}, line {line}") for line, row in rows(decoded.text, name)]
    if not examples:
        raise BadInput(f"{name} holds no examples.")
    usable = [example for example in examples if example.learnt or example.text]
    if not usable:
        raise BadInput(f"{name} has only replies about images, or with a weight of 0.")
    if len(usable) < len(examples):
        unusable = counted(len(examples) - len(usable), "row")
        notes += (f"Left out: {unusable} with only replies about images, or with a weight of 0.",)
    return TrainingData(path.stem, usable, notes)


def _rows_by_line(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Parses each line alone, so that one which is cut short is not blamed on the next."""
    for number, line in enumerate(text.split("\n"), start=1):
        # Files that were joined keep their byte order marks.
        row = line.strip().lstrip("\N{BYTE ORDER MARK}")
        if not row:
            continue
        try:
            value = parse_json(row, name)
        except BadInput:
            problem = "this is not valid JSON. Each line must hold one whole object"
            raise BadInput(f"{name}, line {number}: {problem}.") from None
        yield number, value


def _spread_rows(text: str, name: str) -> Iterator[tuple[int, Any]]:
    line = 1
    counted_to = 0
    for position, value in located_json_values(text, name):
        line += text.count("\n", counted_to, position)
        counted_to = position
        yield line, value
