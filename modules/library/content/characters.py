"""Characters on disk: a card as JSON, YAML or PNG, and a picture with the same stem."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from ...errors import BadInput
from .. import pictures
from ..files import read_bytes, remove, write_bytes
from ..serialization import json_bytes, read_document
from .cards import Card, read_card
from .collection import YAML, FileCollection

MAX_MEGABYTES = 32
PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


@dataclass(frozen=True)
class Character:
    """A saved card, with the id that chats refer to it by."""

    # Its file's stem, which is what the Character dropdown calls it.
    id: str
    card: Card


class Characters:
    """The characters that one user can choose from, and their pictures."""

    def __init__(self, bundled: Path, own: Path) -> None:
        suffixes = (".json", *YAML, ".png")
        self.collection = FileCollection("character", bundled, own, suffixes, MAX_MEGABYTES)
        self._pictures = FileCollection("picture", bundled, own, PICTURES)

    def load(self, character_id: str) -> Character:
        return self.read(self.collection.find(character_id))

    def read(self, path: Path) -> Character:
        if path.suffix.lower() != ".png":
            return Character(path.stem, read_card(read_document(path, MAX_MEGABYTES), path.name))
        document = pictures.embedded_card(read_bytes(path, pictures.MAX_MEGABYTES), path.name)
        if document is None:
            raise BadInput(f"{path.name} is a picture with no card in it.", "character")
        return Character(path.stem, read_card(document, path.name))

    def pictures(self) -> dict[str, Path]:
        """Returns the paths of all pictures, by character id."""
        return self._pictures.files()

    def picture(self, character_id: str) -> bytes | None:
        """Returns the character's picture as a PNG that holds no card, or None if it has none."""
        path = self.pictures().get(character_id)
        if path is None:
            return None
        return pictures.as_png(read_bytes(path, pictures.MAX_MEGABYTES), path.name)

    def save(self, card: Card, character_id: str | None = None) -> Character:
        """Saves a card, as a new character if there is no `character_id`.

        Saving a bundled character makes a copy that hides it.
        """
        if not card.data.name.strip():
            raise BadInput("Give the character a name.", "name")
        if character_id:
            name = self.collection.find(character_id).stem
        else:
            name = self.collection.free_name(card.data.name)
        self.collection.write(name, json_bytes(card.exported()))
        # The JSON has all the fields of any older YAML file, and would hide later edits to that.
        for superseded in self.collection.own_files(name, YAML):
            remove(superseded)
        return self.load(name)

    def set_picture(self, character_id: str, data: bytes | None) -> None:
        """Replaces the character's picture, or removes it if `data` is None."""
        png = pictures.as_png(data, "That file") if data else None
        character = self.load(character_id)
        if self.collection.find(character.id).suffix.lower() != ".json":
            self.save(character.card, character.id)  # the old picture may be the card's only copy
        new = self.collection.own / f"{character.id}.png"
        if png:
            write_bytes(new, png)
        for path in self._pictures.own_files(character.id, PICTURES):
            if not (png and path.samefile(new)):
                remove(path)

    def export_png(self, character_id: str) -> bytes:
        """Returns the character's picture, or a placeholder, with the card embedded in it."""
        character = self.load(character_id)
        card = character.card
        picture = self.picture(character.id) or pictures.placeholder(card.data.name)
        return pictures.with_card(picture, card.exported(), card.is_v3)

    def delete(self, character_id: str) -> None:
        stem = self.collection.find(character_id).stem
        self.collection.delete(stem)
        with contextlib.suppress(BadInput):  # it has no picture
            self._pictures.delete(stem)
