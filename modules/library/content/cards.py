"""Character cards. Every character format is read into a V2 or V3 card, with nothing lost."""

from pathlib import PurePath
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ...errors import BadInput
from ..files import safe_name
from ..serialization import plain_key, plain_keys
from .collection import folded
from .lenient_model import Lenient, Words
from .lorebooks import Lorebook

V2 = {"spec": "chara_card_v2", "spec_version": "2.0"}
# Programs that know V1 alone look for these at the top level.
V1_FIELDS = ("name", "description", "personality", "scenario", "first_mes", "mes_example")
# What TextGen, Pygmalion and early Tavern call the fields of a card.
OLDER_NAMES = {
    "char_name": "name",
    "bot": "name",
    "<|bot|>": "name",
    "context": "description",
    "char_persona": "description",
    "world_scenario": "scenario",
    "greeting": "first_mes",
    "char_greeting": "first_mes",
    "example_dialogue": "mes_example",
    "creatorcomment": "creator_notes",
}


def _as_texts(value: Any) -> Any:
    if isinstance(value, list):
        return [text for text in value if text is not None]
    return [value] if isinstance(value, str) else value


class CardData(Lenient):
    """The fields that describe a character, named as in the card specifications."""

    name: str = ""
    # What {{char}} stands for, if not the name.
    nickname: str = ""
    description: str = ""
    personality: str = ""
    scenario: str = ""
    first_mes: str = ""
    alternate_greetings: Annotated[list[str], BeforeValidator(_as_texts)] = Field(
        default_factory=list
    )
    mes_example: str = ""
    system_prompt: str = ""
    post_history_instructions: str = ""
    character_book: Lorebook | None = None
    creator: str = ""
    creator_notes: str = ""
    character_version: str = ""
    tags: Words = Field(default_factory=list)
    extensions: dict[str, Any] = Field(default_factory=dict)

    @property
    def speaker(self) -> str:
        return self.nickname.strip() or self.name.strip()

    @property
    def greetings(self) -> list[str]:
        return [text for text in (self.first_mes, *self.alternate_greetings) if text.strip()]

    @property
    def lorebook_link(self) -> str:
        """The name of the separate lorebook that the card links to, in SillyTavern's field."""
        return str(self.extensions.get("world") or "")

    @property
    def copy_of_linked_book(self) -> Lorebook | None:
        """The embedded lorebook, if it has the linked one's name, as in SillyTavern's exports."""
        book = self.character_book
        if book and book.entries and self.lorebook_link:
            names = {folded(safe_name(name)) for name in (book.name, self.lorebook_link)}
            return book if len(names) == 1 else None
        return None


class Card(Lenient):
    """A character card: its data, and the version of the specification that it follows."""

    spec: str = V2["spec"]
    spec_version: str = V2["spec_version"]
    data: CardData

    @property
    def is_v3(self) -> bool:
        return self.spec == "chara_card_v3"

    def exported(self) -> dict[str, Any]:
        """Returns the card as JSON data, with every field that the specifications require.

        The copies of V1's fields at the top level are brought up to date.
        """
        optional = {"nickname", "character_book"}
        data = CardData().model_dump(exclude=optional) | self.data.document()
        book = data.get("character_book")
        if book:
            required = {"keys": [], "content": "", "enabled": True, "insertion_order": 100}
            entries = [{**required, "extensions": {}, **entry} for entry in book.get("entries", [])]
            data["character_book"] = {"extensions": {}, **book, "entries": entries}
        if self.is_v3:
            data.setdefault("group_only_greetings", [])
        others = {
            key: value for key, value in self.document().items() if plain_key(key) not in V1_FIELDS
        }
        specification = {"spec": self.spec, "spec_version": self.spec_version}
        return {**{name: data[name] for name in V1_FIELDS}, **others, **specification, "data": data}


def read_card(document: dict[str, Any], file_name: str) -> Card:
    """Reads a card of any version. One that has no name is named after its file."""
    fields = plain_keys(document)
    if isinstance(fields.get("data"), dict):
        older = {name: fields[name] for name in V1_FIELDS if name in fields}
        missing = {
            key: value
            for key, value in older.items()
            if plain_keys(fields["data"]).get(key) is None
        }
        card = Card.read(document, file_name)
        data = CardData.read({**card.data.document(), **missing}, file_name)
    else:
        data = _read_flat(document, file_name)
        card = Card(data=data, **V2)
    if not any(getattr(data, name) for name in (*V1_FIELDS, "system_prompt")):
        raise BadInput(f"{file_name} has no name, greeting or description. Add one.", "character")
    if not data.name.strip():
        data = data.model_copy(update={"name": PurePath(file_name).stem})
    return card.model_copy(update={"data": data})


def _read_flat(document: dict[str, Any], file_name: str) -> CardData:
    """Reads a character whose fields are at the top level, perhaps under older names."""
    data = {key: value for key, value in document.items() if plain_key(key) not in OLDER_NAMES}
    current = CardData.read(data, file_name).document()
    for key, value in document.items():
        name = OLDER_NAMES.get(plain_key(key))
        if name is None or not value:
            continue
        if isinstance(value, list | dict):
            raise BadInput(f"{file_name}: {key} must be text. Put it in quotes.", "character")
        if not current.get(name):
            current[name] = value
        elif current[name] != value:
            current[key] = value  # the two values differ, so this one is kept as an unknown field
    return CardData.read(current, file_name)
