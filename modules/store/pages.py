"""Reads an SQLite file page by page, as https://sqlite.org/fileformat2.html describes it.

SQL cannot reach the rows below a damaged page, and Python's sqlite3 lacks the recovery extension.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAGIC = b"SQLite format 3\0"
HEADER_SIZE = 100
DEFAULT_PAGE_SIZE = 4096
LOG_HEADER_SIZE = 32
FRAME_HEADER_SIZE = 24
INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF = 2, 5, 10, 13
# The sizes of the serial types below 12: NULL, six integers, a float, 0 and 1.
FIXED_SIZES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)
MALFORMED = (IndexError, struct.error)

Value = int | float | str | bytes | None


@dataclass(frozen=True)
class Cell:
    """A row of a table, or an entry of an index, which has no rowid."""

    rowid: int | None
    # Fewer than `width` if the end is lost. The last may then be the start of a longer text.
    values: list[Value]
    width: int
    is_whole: bool


@dataclass(frozen=True)
class Tree:
    """The pages of a table or an index that can be reached from its root."""

    pages: list[int]
    is_whole: bool


class PageFile:
    """A database file, with the committed pages of its write-ahead log laid over it."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        header = self._file.read(HEADER_SIZE)
        size = _integer(header, 16, 2)
        is_valid = header.startswith(MAGIC) and size >= 512 and size.bit_count() == 1
        self._size = size if is_valid else DEFAULT_PAGE_SIZE
        self._count = path.stat().st_size // self._size
        self._logged: dict[int, bytes] = {}
        with suppress(FileNotFoundError):
            self._read_log(path.with_name(f"{path.name}-wal").read_bytes())

    def close(self) -> None:
        self._file.close()

    def _read_log(self, log: bytes) -> None:
        pending = {}
        step = FRAME_HEADER_SIZE + self._size
        for start in range(LOG_HEADER_SIZE, len(log) - step + 1, step):
            if log[start + 8 : start + 16] != log[16:24]:  # a frame left from an earlier log
                break
            pending[_integer(log, start)] = log[start + FRAME_HEADER_SIZE : start + step]
            pages_after_commit = _integer(log, start + 4)
            if pages_after_commit:
                self._logged |= pending
                self._count = pages_after_commit
                pending = {}

    def _page(self, number: int) -> bytes:
        """Returns a page, or no bytes if it is missing or zeroed."""
        page = self._logged.get(number, b"")
        if not page and 0 < number <= self._count:
            self._file.seek((number - 1) * self._size)
            page = self._file.read(self._size)
        return page if len(page) == self._size and page.strip(b"\0") else b""

    @property
    def user_version(self) -> int:
        header = self._page(1)
        return _integer(header, 60) if header.startswith(MAGIC) else 0

    def used_pages(self) -> list[int]:
        """Returns every page that is not on the free list, which may still hold deleted rows."""
        free: set[int] = set()
        trunk_number = _integer(self._page(1), 32)
        while trunk_number and trunk_number not in free:
            trunk = self._page(trunk_number)
            count = min(_integer(trunk, 4), self._size // 4)
            free |= {trunk_number, *(_integer(trunk, 8 + 4 * index) for index in range(count))}
            trunk_number = _integer(trunk, 0)
        return [number for number in range(1, self._count + 1) if number not in free]

    def tree(self, root: int) -> Tree:
        pages: dict[int, None] = {}
        is_whole = True
        stack = [root]
        while stack:
            number = stack.pop()
            page, kind, offsets, last_child = self._layout(number)
            if not kind or number in pages:
                is_whole = False
                continue
            pages[number] = None
            if kind in (INDEX_INTERIOR, TABLE_INTERIOR):
                stack += [last_child, *(_integer(page, offset) for offset in reversed(offsets))]
        return Tree(list(pages), is_whole)

    def cells(self, number: int) -> Iterator[Cell]:
        """Yields the rows or index entries of a page that can be read."""
        page, kind, offsets, _ = self._layout(number)
        if kind != TABLE_INTERIOR:
            for offset in offsets:
                with suppress(*MALFORMED):
                    yield self._cell(page, kind, offset + 4 if kind == INDEX_INTERIOR else offset)

    def cell_count(self, number: int) -> int:
        """Returns how many rows or index entries a page claims to have."""
        _, kind, offsets, _ = self._layout(number)
        return 0 if kind == TABLE_INTERIOR else len(offsets)

    def _layout(self, number: int) -> tuple[bytes, int, list[int], int]:
        """Returns a page, its kind, its cells' offsets and its last child. Kind 0 is no b-tree."""
        page = self._page(number)
        start = HEADER_SIZE if number == 1 else 0
        kind = _integer(page, start, 1)
        if kind not in (INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF):
            return page, 0, [], 0
        pointers = start + (8 if kind in (INDEX_LEAF, TABLE_LEAF) else 12)
        count = min(_integer(page, start + 3, 2), self._size // 2)
        offsets = [_integer(page, pointers + 2 * index, 2) for index in range(count)]
        return page, kind, offsets, _integer(page, start + 8)

    def _cell(self, page: bytes, kind: int, offset: int) -> Cell:
        size, offset = _varint(page, offset)
        rowid = None
        if kind == TABLE_LEAF:
            rowid, offset = _varint(page, offset)
        local_size = self._local_size(size, kind)
        payload = bytearray(page[offset : offset + local_size])
        following = _integer(page, offset + local_size)
        seen = set()
        while len(payload) < size and following and following not in seen:
            seen.add(following)
            overflow = self._page(following)
            payload += overflow[4:]
            following = _integer(overflow, 0)
        values, width = _record(bytes(payload[:size]))
        return Cell(rowid, values, width, is_whole=len(payload) >= size)

    def _local_size(self, size: int, kind: int) -> int:
        """Returns how much of a payload is on its own page. The rest is on overflow pages."""
        most = self._size - 35 if kind == TABLE_LEAF else (self._size - 12) * 64 // 255 - 23
        if size <= most:
            return size
        least = (self._size - 12) * 32 // 255 - 23
        fitting = least + (size - least) % (self._size - 4)
        return fitting if fitting <= most else least


def _record(payload: bytes) -> tuple[list[Value], int]:
    """Returns the values that a payload still holds, and how many it was written with."""
    start, offset = _varint(payload, 0)
    serial_types = []
    while offset < start:
        serial_type, offset = _varint(payload, offset)
        serial_types.append(serial_type)
    values = []
    for serial_type in serial_types:
        size = FIXED_SIZES[serial_type] if serial_type < 12 else (serial_type - 12) // 2
        data = payload[start : start + size]
        start += size
        is_text = serial_type > 12 and serial_type % 2 == 1
        if len(data) == size or is_text:
            values.append(data.decode(errors="ignore") if is_text else _value(serial_type, data))
        if len(data) < size:
            break
    return values, len(serial_types)


def _value(serial_type: int, data: bytes) -> Value:
    if serial_type == 0:
        return None
    if serial_type == 7:
        return float(struct.unpack(">d", data)[0])
    if serial_type in (8, 9):
        return serial_type - 8
    return int.from_bytes(data, signed=True) if serial_type < 7 else data


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """Returns a variable-length integer, and the offset after it."""
    value = 0
    for position in range(offset, offset + 8):
        value = value << 7 | data[position] & 0x7F
        if data[position] < 0x80:
            return value, position + 1
    raise IndexError("no size or rowid here is that large")


def _integer(data: bytes, offset: int, size: int = 4) -> int:
    return int.from_bytes(data[offset : offset + size])
