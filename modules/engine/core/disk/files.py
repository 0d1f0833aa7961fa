"""The files of one saved cache: a file for each block, and an index that names them.

A block's file is named after the tokens that it depends on, so a growing cache only adds files. The
index is replaced last, so a kill at any moment leaves a whole cache. Nothing waits for the disk to
flush, since every file has a checksum.
"""

import array
import hashlib
import json
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ...runners.base import Contents, SavedContents
from ...weights.formats import Bytes

INDEX = "index"
CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class Index:
    """What a saved cache holds."""

    tokens: list[int] = field(default_factory=list)
    # For each length at which the cache was saved: its blocks' files, by the blocks' names.
    files: dict[int, dict[str, str]] = field(default_factory=dict)

    @property
    def file_names(self) -> set[str]:
        return {file for files in self.files.values() for file in files.values()}


class CacheFiles:
    """Reads and writes one cache's folder. A damaged file raises ValueError or OSError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read_index(self) -> Index:
        """Returns an empty index if nothing is saved."""
        if not (self.folder / INDEX).exists():
            return Index()
        tokens, files = json.loads(self._read(INDEX).tobytes())
        return Index(tokens, {int(length): names for length, names in files.items()})

    def readers(self, index: Index) -> SavedContents:
        return {
            length: {name: partial(self._read, file) for name, file in files.items()}
            for length, files in index.files.items()
        }

    def write(self, tokens: list[int], contents: Contents, reserve: Callable[[int], bool]) -> None:
        """Saves the blocks that are not saved yet, if `reserve` grants their size in bytes."""
        ends = {block.end for blocks in contents.values() for block in blocks.values()}
        digests = _prefix_digests(tokens, ends)
        files: dict[int, dict[str, str]] = {length: {} for length in contents}
        blocks_by_file = {}
        for length, blocks in contents.items():
            for name, block in blocks.items():
                files[length][name] = f"{name}-{digests[block.end]}"
                blocks_by_file[files[length][name]] = block
        new_files = blocks_by_file.keys() - self.read_index().file_names
        index = json.dumps([tokens, files]).encode()
        if not reserve(len(index) + sum(blocks_by_file[file].size for file in new_files)):
            return

        self.folder.mkdir(exist_ok=True)
        for file in new_files:
            self._write(file, blocks_by_file[file].read().data)
        self._write(f"{INDEX}.new", memoryview(index))
        (self.folder / f"{INDEX}.new").replace(self.folder / INDEX)
        for path in self.folder.iterdir():
            if path.name != INDEX and path.name not in blocks_by_file:
                path.unlink()

    def _write(self, name: str, data: memoryview) -> None:
        with (self.folder / name).open("wb") as file:
            file.write(data)
            file.write(_checksum(name, data))

    def _read(self, name: str) -> Bytes:
        whole = np.fromfile(self.folder / name, np.uint8)
        data = whole[:-CHECKSUM_BYTES]
        if whole[-CHECKSUM_BYTES:].tobytes() != _checksum(name, data.data):
            raise ValueError(f"the file {name} is damaged")
        return data


def _checksum(name: str, data: memoryview) -> bytes:
    """Covers the name too, so that one block's bytes are never taken for another's."""
    start = zlib.crc32(Path(name).stem.encode())
    return zlib.crc32(data, start).to_bytes(CHECKSUM_BYTES)


def _prefix_digests(tokens: list[int], lengths: Iterable[int]) -> dict[int, str]:
    """Returns a digest of the first tokens, for each of these numbers of them."""
    digest = hashlib.sha256()
    digests = {}
    start = 0
    for length in sorted(lengths):
        digest.update(array.array("i", tokens[start:length]))
        digests[length] = digest.hexdigest()[:24]
        start = length
    return digests
