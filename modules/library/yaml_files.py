"""Reads and writes the flat YAML files that people edit by hand."""

import codecs
import os
import re
import tempfile
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import yaml

from ..errors import BadInput, StorageFailed, summarise

MAX_BYTES = 2**20
EMPTY_SPELLINGS = ("", "~", "null")
# Text copied from a web page can have a no-break space after a key.
PASTED_SPACE = re.compile(r"^([\w-]+:)\N{NO-BREAK SPACE}", re.MULTILINE)


def read_fields(path: Path) -> dict[str, str | None]:
    """The top-level fields, with lower-case keys and values as written. None marks a nested one.

    Values stay text so that YAML does not turn a character named "No" into a boolean.
    """
    try:
        root = yaml.compose(_read_text(path), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        raise BadInput(f"{path.name}, line {line}: {error.problem}. Correct the YAML.") from None
    except (yaml.YAMLError, RecursionError):
        raise BadInput(f"{path.name} is not a YAML text file.") from None
    if root is None:
        raise BadInput(f"{path.name} is empty.")
    if not isinstance(root, yaml.MappingNode):
        raise BadInput(f"{path.name} must hold lines of the form `key: value`.")

    fields: dict[str, str | None] = {}
    for key_node, node in root.value:
        where = f"{path.name}, line {key_node.start_mark.line + 1}"
        if not isinstance(key_node, yaml.ScalarNode):
            raise BadInput(f"{where}: a key must be plain text.")
        key = _plain_key(key_node.value)
        if key in fields:
            raise BadInput(f"{where}: {key} is given twice. Remove one.")
        if not isinstance(node, yaml.ScalarNode):
            fields[key] = None
        elif node.style or node.value not in EMPTY_SPELLINGS:
            fields[key] = _join_surrogates(node.value)
    return fields


def read_other_fields(path: Path, known: Container[str]) -> dict[str, Any]:
    """The fields with keys outside `known`, typed and spelled as in the file."""
    read_fields(path)  # refuses a broken file with its line
    try:
        fields = yaml.safe_load(_read_text(path)) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{path.name} cannot be rewritten: {summarise(error)}.") from None
    return {key: value for key, value in fields.items() if _plain_key(str(key)) not in known}


def _plain_key(key: str) -> str:
    return "_".join(key.lower().replace("-", " ").split())


def _join_surrogates(text: str) -> str:
    """JSON writers escape an emoji as two halves, which PyYAML leaves apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path.name} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path.name} is larger than the limit of 1 MB.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_utf16 else ("utf-8-sig", "cp1252"):
        try:
            return PASTED_SPACE.sub(r"\1 ", data.decode(encoding))
        except UnicodeDecodeError:
            continue
    raise BadInput(f"{path.name} is in an unknown encoding. Save it as UTF-8.")


def write_fields(path: Path, fields: Mapping[str, Any]) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
            draft = Path(folder, "draft")
            with draft.open("w", encoding="utf-8") as file:
                yaml.safe_dump(dict(fields), file, allow_unicode=True, sort_keys=False)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise StorageFailed(f"Cannot save {path}: {error.strerror}.") from error
