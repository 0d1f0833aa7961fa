"""The bodies of the two completion routes."""

import json
import logging
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from ...boundary import OutputKind
from ...chat.turns import Turn
from ...errors import BadInput
from ...library.presets import Preset
from ...params import PARAMS, Sampling
from ..fields import LenientBody

log = logging.getLogger(__name__)

Length = Annotated[int, PARAMS["max_new_tokens"]]
LONGEST = 2**31 - 1


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_parts(value: Any) -> Any:
    return [{"type": "text", "text": value}] if isinstance(value, str) else value


class StreamOptions(LenientBody):
    include_usage: bool = False


class NamedSchema(LenientBody):
    name: str = ""
    description: str = ""
    # A schema is always followed strictly.
    strict: bool = True
    content: dict[str, Any] = Field(alias="schema")


class ResponseFormat(LenientBody):
    type: Literal["text", "json_object", "json_schema", "regex"]
    json_schema: NamedSchema | None = None
    # llama.cpp's clients give a schema here.
    bare_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    regex: str = ""

    def output(self) -> tuple[OutputKind, str]:
        if self.type in ("text", "regex"):
            return self.type, self.regex
        schema = self.json_schema.content if self.json_schema else self.bare_schema
        if schema is None and self.type == "json_schema":
            raise BadInput("response_format.json_schema is required.", "response_format")
        return ("json", "") if schema is None else ("json_schema", json.dumps(schema))


class GenerationRequest(Sampling, LenientBody):
    model_config = ConfigDict(extra="allow")

    # The loaded model answers, whatever this says; the response names it.
    model: str | None = None
    preset: str | None = None
    max_tokens: Length | None = None
    max_completion_tokens: Length | None = None
    stop: Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(max_length=64)] = ()
    ignore_eos: bool = False
    response_format: ResponseFormat = ResponseFormat(type="text")
    grammar_string: str = ""
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    def sampling(self, load_preset: Callable[[str], Preset]) -> Sampling:
        """Explicit values, over the named preset's, over neutral ones."""
        values: dict[str, Any] = {"max_new_tokens": LONGEST}
        if self.preset:
            preset = load_preset(self.preset)
            values |= preset.sampling.model_dump(exclude_unset=True)
            if preset.unused_keys:
                log.warning("Keys of %s that have no effect: %s", preset.name, preset.unused_keys)
        values |= {name: getattr(self, name) for name in self.model_fields_set & PARAMS.keys()}
        if length := self.max_completion_tokens or self.max_tokens:
            values["max_new_tokens"] = length
        return Sampling(**values)

    def output(self) -> tuple[OutputKind, str, str]:
        """Its kind, its source, and the field that gave it."""
        if not self.grammar_string.strip():
            return *self.response_format.output(), "response_format"
        if self.response_format.type != "text":
            raise BadInput(
                "Give response_format or grammar_string, and not both.", "grammar_string"
            )
        return "gbnf", self.grammar_string, "grammar_string"


class CompletionRequest(GenerationRequest):
    prompt: str


class ContentPart(LenientBody):
    type: Literal["text"]
    text: str = ""


class ChatMessage(LenientBody):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[ContentPart], BeforeValidator(_as_parts)]

    def turn(self) -> Turn:
        role = "system" if self.role == "developer" else self.role
        return Turn(role, "\n".join(part.text for part in self.content))


class ChatRequest(GenerationRequest):
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    character: str | None = None
