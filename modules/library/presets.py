"""Sampling presets: flat YAML files that hold only what differs from neutral."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..errors import BadInput, summarise
from ..params import PARAMS, Sampling, parse_sampling
from .documents import MAX_YAML_MEGABYTES, plain_key, plain_keys, read_document, yaml_bytes
from .files import decode, read_bytes
from .shelf import Shelf

DEFAULT_PRESET = "Balanced"


@dataclass(frozen=True)
class Preset:
    name: str
    sampling: Sampling
    is_bundled: bool
    # Keys in the file that have no effect here.
    unused_keys: tuple[str, ...] = ()


class Presets:
    def __init__(self, bundled: Path, own: Path) -> None:
        self.shelf = Shelf("preset", bundled, own)

    def names(self) -> list[str]:
        return list(self.shelf.files())

    def load(self, name: str) -> Preset:
        path = self.shelf.find(name)
        fields = plain_keys(read_document(path, MAX_YAML_MEGABYTES))
        given = {key: value for key, value in fields.items() if value is not None}
        try:
            sampling = parse_sampling({k: v for k, v in given.items() if k in PARAMS})
        except BadInput as error:
            raise BadInput(f"{path.name}: {error}", "preset") from None
        unused = tuple(key for key in given if key not in PARAMS)
        return Preset(path.stem, sampling, path.parent == self.shelf.bundled, unused)

    def save(self, name: str, sampling: Sampling, replace: bool = False) -> Preset:
        name = name.strip()
        self.shelf.check_new_name(name, replace)
        existing = self.shelf.lookup(name)
        # Keys that have no effect here may matter to the program that wrote them.
        kept = _unused_fields(existing) if existing else {}
        self.shelf.write(name, yaml_bytes({**sampling.changes(), **kept}))
        return self.load(name)


def _unused_fields(path: Path) -> dict[str, Any]:
    """Typed and spelled as in the file."""
    read_document(path, MAX_YAML_MEGABYTES)  # refuses a broken file with its line
    try:
        fields = yaml.safe_load(decode(read_bytes(path, MAX_YAML_MEGABYTES), path.name))
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{path.name} cannot be rewritten: {summarise(error)}.") from None
    return {key: value for key, value in fields.items() if plain_key(str(key)) not in PARAMS}
