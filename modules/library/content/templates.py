"""Instruction templates: Jinja files that can take the place of a model's own chat template."""

from pathlib import Path

from ..files import decode, read_bytes
from .collection import FileCollection

MAX_MEGABYTES = 1


class Templates:
    """The instruction templates that one user can choose from."""

    def __init__(self, bundled: Path, own: Path) -> None:
        self.collection = FileCollection("template", bundled, own, (".jinja",), MAX_MEGABYTES)

    def load(self, name: str) -> str:
        path = self.collection.find(name)
        return decode(read_bytes(path, MAX_MEGABYTES), path.name)
