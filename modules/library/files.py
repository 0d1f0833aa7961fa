"""Reads files within size limits and in common encodings, and writes files atomically."""

import os
import re
import sys
import tempfile
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import chardet

from ..errors import BadInput, StorageFailed

MEGABYTE = 2**20
# Windows refuses these in a file name. Without them, a name also cannot escape its folder.
UNSAFE_CHARACTER = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)
# In four-byte characters, this still fits the 255 bytes that a file's name may have.
MAX_NAME_LENGTH = 60
# What people's files are in. Rarer encodings win too often on a short text, as Baltic does on
# "Zoë". Japanese is cp932, because Python's Shift-JIS 2004 reads a backslash as a yen sign.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"),
    *("big5hkscs", "cp932", "cp949", "euc_jis_2004", "gb18030", "iso2022_jp_2"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp1258", "iso8859-2", "iso8859-5", "iso8859-7", "iso8859-15", "koi8-r", "koi8-u"),
    *("cp866", "mac-roman"),
)
# Windows writes the names inside a zip in the code pages of DOS.
FILE_NAME_ENCODINGS = (*ENCODINGS, "cp437", "cp850")


def check_size(name: str, size: int, max_megabytes: int) -> None:
    if size > max_megabytes * MEGABYTE:
        raise BadInput(f"{name} is larger than the limit of {max_megabytes} MB.")


def read_bytes(path: Path, max_megabytes: int) -> bytes:
    """Returns a file's bytes. Raises BadInput if it is too large or cannot be read."""
    try:
        check_size(path.name, path.stat().st_size, max_megabytes)
        if not path.is_file():
            raise BadInput(f"{path.name} is not an ordinary file.")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path.name} cannot be read: {error.strerror}.") from None


@dataclass(frozen=True)
class Decoded:
    """A file's text, and the encoding that it was read in."""

    text: str
    encoding: str

    @property
    def note(self) -> str | None:
        """What to tell the user, unless the encoding is one that cannot be mistaken."""
        if self.encoding.lower().startswith("utf") or self.text.isascii():
            return None
        return f"It was read as {self.encoding}. If its letters look wrong, save it as UTF-8."


def detect_and_decode(data: bytes, file_name: str, encodings: Sequence[str] = ENCODINGS) -> Decoded:
    """Decodes text in the encoding that chardet finds, and normalises the line ends."""
    # It takes a log with a terminal's colour codes for a binary file.
    sample = data.replace(b"\x1b[", b" [")
    # By default it would look at the start alone, and miss a first accent that comes later.
    found = chardet.detect(sample, max_bytes=len(data) + 1, include_encodings=encodings)
    encoding = found["encoding"]
    text = data.decode(encoding, "replace").lstrip("\N{BYTE ORDER MARK}") if encoding else ""
    if not encoding or "\0" in text:
        raise BadInput(f"{file_name} is not text.")
    if "\r" in text:
        text = re.sub(r"\r{1,2}\n|\r", "\n", text)
    return Decoded(text, encoding)


def decode(data: bytes, file_name: str) -> str:
    """Returns a file's text. Raises BadInput if it is not text."""
    return detect_and_decode(data, file_name).text


def safe_name(name: str) -> str:
    """Returns the closest name that is a valid file name on every system. It may be empty."""
    encoding = sys.getfilesystemencoding()  # under an old locale, it lacks most characters
    name = unicodedata.normalize("NFC", name).encode(encoding, "replace").decode(encoding)
    name = UNSAFE_CHARACTER.sub("_", name).strip(". ")
    reserved = RESERVED_NAME.match(name)
    if reserved:
        name = f"{reserved[0]}_{name[reserved.end() :]}"
    return name[:MAX_NAME_LENGTH].strip(". ")


def write_bytes(path: Path, data: bytes, is_secret: bool = False) -> None:
    """Writes a file atomically, so that a failure leaves the old one intact.

    With `is_secret`, only this system account can read it.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
            temporary = Path(folder, "draft")
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if is_secret:
                temporary.chmod(0o600)
            temporary.replace(path)
    except OSError as error:
        raise StorageFailed(f"Cannot save {path}: {error.strerror}.") from error


def move(path: Path, target: Path) -> None:
    try:
        path.rename(target)
    except OSError as error:
        raise StorageFailed(f"Cannot rename {path}: {error.strerror}.") from error


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise StorageFailed(f"Cannot delete {path}: {error.strerror}.") from error
