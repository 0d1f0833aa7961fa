"""Sampling presets: flat YAML files that hold only what differs from neutral."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import AlreadyExists, BadInput
from ..params import PARAMS, Sampling, parse_sampling
from .shelf import Shelf
from .yaml_files import read_fields, read_other_fields, write_fields

DEFAULT_PRESET = "Balanced"
MAX_NAME_LENGTH = 60
# What Windows refuses in a file name, which also keeps a name inside its folder.
UNSAFE_NAME = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE
)


@dataclass(frozen=True)
class Preset:
    name: str
    sampling: Sampling
    is_bundled: bool
    # Keys in the file that have no effect here.
    unused_keys: tuple[str, ...] = ()


class Presets:
    def __init__(self, bundled: Path, own: Path) -> None:
        self._shelf = Shelf("preset", bundled, own)

    def names(self) -> list[str]:
        return list(self._shelf.files())

    def load(self, name: str) -> Preset:
        path = self._shelf.find(name)
        fields = read_fields(path)
        try:
            sampling = parse_sampling({k: v for k, v in fields.items() if k in PARAMS})
        except BadInput as error:
            raise BadInput(f"{path.name}: {error}", "preset") from None
        unused = tuple(key for key in fields if key not in PARAMS)
        return Preset(path.stem, sampling, path.parent == self._shelf.bundled, unused)

    def save(self, name: str, sampling: Sampling, replace: bool = False) -> Preset:
        name = name.strip()
        if not 0 < len(name) <= MAX_NAME_LENGTH or UNSAFE_NAME.search(name):
            raise BadInput(
                f"Give the preset a name of up to {MAX_NAME_LENGTH} characters that can be a file "
                'name: none of < > : " / \\ | ? *, and no dot at either end.',
                "name",
            )
        existing = self._shelf.lookup(name)
        if existing and existing.parent == self._shelf.bundled:
            raise BadInput(f"{existing.stem} comes with Inglenook. Choose another name.", "name")
        if existing and not replace:
            raise AlreadyExists(f"You already have a preset named {existing.stem}.", "name")
        # Keys that have no effect here may matter to the program that wrote them.
        kept = read_other_fields(existing, PARAMS) if existing else {}
        write_fields(existing or self._shelf.own / f"{name}.yaml", {**sampling.changes(), **kept})
        return self.load(name)
