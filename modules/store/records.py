"""Chats and messages as they are stored. New fields need defaults, so that old rows still load."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from ..owners import Owner

Role = Literal["system", "user", "assistant"]
State = Literal["streaming", "done", "stopped", "error"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class TextPart(Record):
    type: Literal["text"] = "text"
    text: str
    # The tokens that the model chose, for text that it wrote.
    token_ids: tuple[int, ...] = ()


# Each kind of part is told apart by its `type`.
Part = TextPart


class ReplyDetails(Record):
    model: str | None = None
    sampling: dict[str, Any] | None = None
    context_length: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    tokens_per_second: float | None = None
    # The oldest message in the prompt, if older ones did not fit.
    context_starts_at: int | None = None
    # Why the reply ended early, in words.
    ending: str | None = None


class Message(Record):
    id: int
    chat_id: str
    parent_id: int | None
    role: Role
    state: State
    parts: tuple[Part, ...]
    details: ReplyDetails
    created_at: float

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


class ChatCharacter(Record):
    # What the Character dropdown calls it.
    id: str
    name: str
    context: str


class ChatSettings(Record):
    preset: str | None = None
    # The values that differ from neutral.
    sampling: dict[str, Any] = {}


class Chat(Record):
    id: str
    owner: Owner
    title: str
    character: ChatCharacter | None
    settings: ChatSettings
    head_id: int | None
    created_at: float
    updated_at: float
