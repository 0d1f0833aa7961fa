"""A collection of files of one kind, each named by its stem: bundled ones, and a user's own."""

import hashlib
import itertools
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...errors import AlreadyExists, BadInput, StaleSave
from ..files import MAX_NAME_LENGTH, check_size, move, read_bytes, remove, safe_name, write_bytes
from ..serialization import MAX_YAML_MEGABYTES

YAML = (".yaml", ".yml")
MAX_NAMES_IN_A_MESSAGE = 20

# One for all collections, because renaming a lorebook also rewrites the cards that link to it.
_EDIT_LOCK = threading.RLock()


def folded(name: str) -> str:
    """Returns a name in the form in which macOS and Windows compare file names."""
    return unicodedata.normalize("NFC", name).casefold()


@dataclass(frozen=True)
class FileCollection:
    """The files of one kind in two folders: the bundled one, and the user's own."""

    kind: str
    bundled: Path
    own: Path
    # New files get the first. Of two files with one stem, the earlier suffix wins.
    suffixes: tuple[str, ...] = YAML
    max_megabytes: int = MAX_YAML_MEGABYTES

    def files(self) -> dict[str, Path]:
        """Returns the paths by name. A user's file hides a bundled one of the same name."""
        found = {
            path.stem: path
            for folder in (self.bundled, self.own)
            for path in reversed(_files_in(folder, self.suffixes))
        }
        return dict(sorted(found.items(), key=lambda item: folded(item[0])))

    def lookup(self, name: str) -> Path | None:
        """Returns the file with this name, or None. An exact match wins; then case is ignored."""
        files = self.files()
        if name in files:
            return files[name]
        for stem, path in files.items():
            if folded(stem) == folded(name):
                return path
        return None

    def find(self, name: str) -> Path:
        """Returns the file with this name, or raises BadInput with the names that exist."""
        path = self.lookup(name)
        if path:
            return path
        choices = ", ".join(list(self.files())[:MAX_NAMES_IN_A_MESSAGE])
        hint = f" Choose from: {choices}." if choices else ""
        raise BadInput(f"There is no {self.kind} named {name!r}.{hint}", self.kind)

    def is_bundled(self, name: str) -> bool:
        return self.find(name).parent == self.bundled

    def revision(self, name: str) -> str:
        """Returns a digest of the file, which changes whichever program edits it."""
        return hashlib.sha256(read_bytes(self.find(name), self.max_megabytes)).hexdigest()

    @contextmanager
    def editing(self, name: str | None, revision: str | None) -> Iterator[None]:
        """Keeps other saves out, and raises StaleSave unless the file still has this revision.

        The error's field is "name" if the file is gone. Without a revision, nothing is checked.
        """
        with _EDIT_LOCK:
            if name and revision:
                if not self.lookup(name):
                    raise StaleSave(f"{name} was deleted or renamed after you opened it.", "name")
                if self.revision(name) != revision:
                    raise StaleSave(
                        f"{name} was changed in another tab or program after you opened it.",
                        "revision",
                    )
            yield

    def names_like(self, wanted: str) -> Iterator[str]:
        """Yields valid file names without end, taken or not: "Ada", "Ada (2)", "Ada (3)" ..."""
        name = safe_name(wanted) or self.kind.capitalize()
        yield name
        for number in itertools.count(2):
            yield f"{name[: MAX_NAME_LENGTH - 6].rstrip()} ({number})"

    def files_like(self, wanted: str) -> list[Path]:
        """Returns the files whose names `names_like` could have given."""
        plain, numbered = map(folded, itertools.islice(self.names_like(wanted), 2))
        prefix = numbered.removesuffix("(2)")
        pattern = re.compile(rf"{re.escape(plain)}|{re.escape(prefix)}\(\d+\)")
        return [path for stem, path in self.files().items() if pattern.fullmatch(folded(stem))]

    def free_name(self, wanted: str) -> str:
        """Returns the first name like `wanted` that no file has."""
        taken = set(map(folded, self.files()))
        return next(name for name in self.names_like(wanted) if folded(name) not in taken)

    def check_new_name(self, name: str, replace: bool = False) -> None:
        """Raises an error if the name is invalid or bundled, or is taken without `replace`."""
        if not name or name != safe_name(name):
            raise BadInput(
                f"Give the {self.kind} a name of up to {MAX_NAME_LENGTH} characters that can be a "
                'file name: none of < > : " / \\ | ? *, and no dot at either end.',
                "name",
            )
        existing = self.lookup(name)
        if existing and existing.parent == self.bundled:
            raise BadInput(f"{existing.stem} comes with Inglenook. Choose another name.", "name")
        if existing and not replace:
            raise AlreadyExists(f"You already have a {self.kind} named {existing.stem}.", "name")

    def write(self, name: str, data: bytes) -> None:
        """Saves a file in the user's folder.

        `name` must be in the collection already, or have come from `free_name` or `check_new_name`.
        """
        check_size(f"This {self.kind}", len(data), self.max_megabytes)
        existing = self.lookup(name)
        same_format = YAML if self.suffixes[0] in YAML else self.suffixes[:1]
        if existing and existing.parent == self.own and existing.suffix.lower() in same_format:
            write_bytes(existing, data)
        else:
            write_bytes(self.own / f"{existing.stem if existing else name}{self.suffixes[0]}", data)

    def own_files(self, stem: str, suffixes: tuple[str, ...]) -> list[Path]:
        return [path for path in _files_in(self.own, suffixes) if path.stem == stem]

    def rename_to_match(self, name: str, wanted: str, *other_suffixes: str) -> str:
        """Renames a user's file to match the name `wanted`, and returns its new name.

        Files with the same stem and one of `other_suffixes`, such as its picture, are renamed too.
        """
        if self.lookup(name) in self.files_like(wanted):
            return name
        new_name = self.free_name(wanted)
        for path in self.own_files(name, (*self.suffixes, *other_suffixes)):
            move(path, path.with_stem(new_name))
        return new_name

    def delete(self, name: str) -> None:
        """Deletes a user's file. A bundled file that it hid becomes visible again."""
        if self.is_bundled(name):
            raise BadInput(f"{name} comes with Inglenook, and cannot be deleted.", "name")
        for path in self.own_files(self.find(name).stem, self.suffixes):
            remove(path)


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    found = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(found, key=lambda path: suffixes.index(path.suffix.lower()))
