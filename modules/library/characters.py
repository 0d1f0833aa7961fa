"""Characters: YAML files with a name, a greeting and a context."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import BadInput
from .shelf import Shelf
from .yaml_files import read_fields

USER_NAME = "User"
PLACEHOLDER = re.compile(r"\{\{(char|user)\}\}", re.IGNORECASE)


@dataclass(frozen=True)
class Character:
    id: str
    name: str
    greeting: str
    context: str


class Characters:
    def __init__(self, bundled: Path, own: Path) -> None:
        self._shelf = Shelf("character", bundled, own)

    def ids(self) -> list[str]:
        return list(self._shelf.files())

    def load(self, character_id: str) -> Character:
        path = self._shelf.find(character_id)
        fields = read_fields(path)

        def text(key: str) -> str:
            value = fields.get(key, "")
            if value is None:
                raise BadInput(f"{path.name}: {key} must be text. Put it in quotes.", "character")
            return value.strip()

        names = {"char": text("name") or path.stem, "user": USER_NAME}
        greeting, context = (
            PLACEHOLDER.sub(lambda match: names[match[1].lower()], text(key))
            for key in ("greeting", "context")
        )
        if not greeting and not context:
            raise BadInput(f"{path.name} has no greeting and no context. Add one.", "character")
        return Character(path.stem, names["char"], greeting, context)
