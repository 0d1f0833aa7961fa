"""The bodies of the two completion routes."""

import logging
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from ...chat.turns import Turn
from ...library.presets import Presets
from ...params import PARAMS, Sampling
from ..fields import LenientBody

log = logging.getLogger(__name__)

Length = Annotated[int, PARAMS["max_new_tokens"]]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_parts(value: Any) -> Any:
    return [{"type": "text", "text": value}] if isinstance(value, str) else value


class StreamOptions(LenientBody):
    include_usage: bool = False


class GenerationRequest(Sampling, LenientBody):
    model_config = ConfigDict(extra="allow")

    # The loaded model answers, whatever this says; the response names it.
    model: str | None = None
    preset: str | None = None
    max_tokens: Length | None = None
    max_completion_tokens: Length | None = None
    stop: Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(max_length=64)] = ()
    ignore_eos: bool = False
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    def sampling(self, presets: Presets) -> Sampling:
        """Explicit values, over the named preset's, over neutral ones."""
        values: dict[str, Any] = {"max_new_tokens": PARAMS["max_new_tokens"].high}
        if self.preset:
            preset = presets.load(self.preset)
            values |= preset.sampling.model_dump(exclude_unset=True)
            if preset.unused_keys:
                log.warning("Keys of %s that have no effect: %s", preset.name, preset.unused_keys)
        values |= {name: getattr(self, name) for name in self.model_fields_set & PARAMS.keys()}
        if length := self.max_completion_tokens or self.max_tokens:
            values["max_new_tokens"] = length
        return Sampling(**values)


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
