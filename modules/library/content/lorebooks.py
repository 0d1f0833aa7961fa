"""Lorebooks, in the form that character cards embed. SillyTavern's own form is converted."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ...errors import BadInput
from ..files import safe_name
from ..serialization import json_bytes, plain_key, plain_keys, read_document
from .collection import FileCollection
from .lenient_model import Lenient, Words

MAX_MEGABYTES = 32
# An entry's position in the prompt, relative to the character's description.
BEFORE = "before_char"
AFTER = "after_char"
SILLYTAVERN_NAMES = {
    "key": "keys",
    "keysecondary": "secondary_keys",
    "order": "insertion_order",
    "uid": "id",
    "casesensitive": "case_sensitive",
}
SILLYTAVERN_TEXTS = ("key", "keysecondary", "content", "comment", "name", "group")
# The settings under `extensions` that have an effect, as SillyTavern spells them in a card.
EXTENSION_NAMES = {
    "selectivelogic": "selectiveLogic",
    "matchwholewords": "match_whole_words",
    "scandepth": "scan_depth",
    "excluderecursion": "exclude_recursion",
    "preventrecursion": "prevent_recursion",
    "casesensitive": "case_sensitive",
    "position": "position",
}
BOOLEANS = {"true": True, "false": False}

Count = Annotated[int, Field(ge=0)]


def _normalise_extensions(extensions: Any) -> Any:
    """Normalises the names and types of the supported settings, and leaves the others alone."""
    if not isinstance(extensions, dict):
        return extensions
    plain = {}
    for key, value in extensions.items():
        name = EXTENSION_NAMES.get(plain_key(key).replace("_", ""))
        plain[name or key] = _unquoted(value) if name else value
    return plain


def _unquoted(value: Any) -> Any:
    """Converts a quoted whole number or boolean to its type. Other values stay as they are."""
    if not isinstance(value, str | float):
        return value
    text = str(value).strip().lower().removesuffix(".0")
    if text.isdecimal() and len(text) < 16:
        return int(text)
    return BOOLEANS.get(text, value)


class Entry(Lenient):
    """A text that is added to the prompt when one of its keys appears in the chat."""

    keys: Words = Field(default_factory=list)
    # With `selective`, one of these must appear as well.
    secondary_keys: Words = Field(default_factory=list)
    selective: bool = False
    content: str = ""
    name: str = ""
    comment: str = ""
    enabled: bool = True
    constant: bool = False
    case_sensitive: bool = False
    insertion_order: int | float = 100
    priority: int | float | None = None
    position: str = BEFORE
    extensions: Annotated[dict[str, Any], BeforeValidator(_normalise_extensions)] = Field(
        default_factory=dict
    )

    @property
    def title(self) -> str:
        return self.name or self.comment or ", ".join(self.keys) or self.content[:40]


def _as_entry_list(entries: Any) -> Any:
    if isinstance(entries, dict):  # keyed by number
        entries = [entries[key] for key in sorted(entries, key=lambda key: (len(key), key))]
    if not isinstance(entries, list):
        return entries
    converted = []
    for entry in entries:
        is_sillytavern = isinstance(entry, dict) and "key" in plain_keys(entry)
        converted.append(_from_sillytavern(entry) if is_sillytavern else entry)
    return converted


def _from_sillytavern(entry: dict[str, Any]) -> dict[str, Any]:
    """Converts an entry of SillyTavern's world info to the form that cards embed."""
    plain = plain_keys(entry)
    if "keys" in plain:
        return entry
    converted: dict[str, Any] = {}
    extensions = dict(plain["extensions"]) if isinstance(plain.get("extensions"), dict) else {}
    for key, given in entry.items():
        name = plain_key(key)
        value = given if name in SILLYTAVERN_TEXTS else _unquoted(given)
        if name == "disable":
            converted["enabled"] = str(value).lower() not in ("true", "1")
        elif name == "position":
            converted["position"] = BEFORE if str(value) in ("0", "None", BEFORE) else AFTER
            extensions["position"] = value
        elif name in SILLYTAVERN_NAMES or name in Entry.model_fields:
            converted[SILLYTAVERN_NAMES.get(name, name)] = value
        else:
            extensions[key] = value
    return {"enabled": True, **converted, "extensions": extensions}


class Lorebook(Lenient):
    """A list of entries, with the settings for scanning a chat for their keys."""

    name: str = ""
    # How many of the latest messages are searched for keys.
    scan_depth: Count | None = None
    token_budget: Count | None = None
    # Whether the text of one entry can activate another.
    recursive_scanning: bool = False
    entries: Annotated[list[Entry], BeforeValidator(_as_entry_list)] = Field(default_factory=list)

    def without_entries_of(self, other: "Lorebook") -> "Lorebook":
        """Returns this book without the entries whose title and keys the other one has too."""
        taken = {(entry.title, *entry.keys) for entry in other.entries}
        entries = [entry for entry in self.entries if (entry.title, *entry.keys) not in taken]
        return self.model_copy(update={"entries": entries})


def read_lorebook(document: dict[str, Any], file_name: str) -> Lorebook:
    """Reads a lorebook in the embedded form, SillyTavern's form, or a lorebook_v3 wrapper."""
    fields = plain_keys(document)
    if "entries" not in fields and isinstance(fields.get("data"), dict):  # lorebook_v3
        return read_lorebook(fields["data"], file_name)
    if "entries" not in fields:
        raise BadInput(f"{file_name} is not a lorebook: it has no entries.", "lorebook")
    return Lorebook.read(document, file_name)


class Lorebooks:
    """The lorebooks that one user can choose from."""

    def __init__(self, bundled: Path, own: Path) -> None:
        self.collection = FileCollection("lorebook", bundled, own, (".json",), MAX_MEGABYTES)

    def resolve_link(self, link: str) -> str | None:
        """Returns the name of the book that a card or a chat links to, or None if it is gone."""
        # A link from another program may have characters that the file's name cannot.
        path = self.collection.lookup(link) or self.collection.lookup(safe_name(link))
        return path.stem if path else None

    def load(self, name: str) -> Lorebook:
        path = self.collection.find(name)
        book = read_lorebook(read_document(path, MAX_MEGABYTES), path.name)
        return book if book.name else book.model_copy(update={"name": path.stem})

    def save(self, book: Lorebook, name: str | None = None) -> str:
        """Saves a book, as a new one if there is no `name`. Returns its name in the collection."""
        if not book.name.strip():
            raise BadInput("Give the lorebook a name.", "name")
        name = self.collection.find(name).stem if name else self.collection.free_name(book.name)
        self.collection.write(name, json_bytes({"entries": [], **book.document()}))
        return name
