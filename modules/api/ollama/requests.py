"""The request bodies of /api/chat and /api/generate."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from ...client_requests.base import JsonObject, LenientBody
from ...client_requests.content import Content, Messages, image_content, joined
from ...client_requests.history import History
from ...client_requests.messages import BaseMessage
from ...client_requests.sampling import SamplingBody, Stops, TopLogprobs
from ...client_requests.tools import FunctionTool
from ...generation.grammar.compiler import LENIENT
from ...types import Json, OutputKind

# Ollama's names for sampling parameters, and ours.
FIELD_ALIASES = {
    "num_predict": "max_new_tokens",
    "repeat_penalty": "repetition_penalty",
    "repeat_last_n": "repetition_penalty_range",
    "tfs_z": "tfs",
    "mirostat": "mirostat_mode",
}
Images = list[Annotated[str, Field(max_length=2**26)]]


class Options(SamplingBody):
    """Sampling parameters, under Ollama's names or Inglenook's."""

    stop: Stops = ()

    @model_validator(mode="before")
    @classmethod
    def _apply_aliases(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        options = {FIELD_ALIASES.get(name, name): value for name, value in data.items()}
        if data.get("num_predict") in (-1, -2, 0):  # no limit
            del options["max_new_tokens"]
        # In Ollama, -1 means the whole context and 0 means off. Here, 0 means the whole context.
        if data.get("repeat_last_n") == -1:
            options["repetition_penalty_range"] = 0
        elif data.get("repeat_last_n") == 0:
            options["repetition_penalty"] = 1
        return options


class OllamaRequest(LenientBody):
    """The fields that /api/chat and /api/generate share."""

    model: str = ""
    options: Options = Options()
    format: Literal["", "json"] | JsonObject = ""
    stream: bool = True
    think: bool | str = True
    keep_alive: float | str = ""
    logprobs: bool = False
    top_logprobs: TopLogprobs = 0

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to reply to. Such a request only loads or unloads the model."""
        raise NotImplementedError

    def response_fields(
        self, text: str, reasoning: str = "", calls: list[Json] | None = None
    ) -> Json:
        """Returns generated content as the fields that this route's response has for it."""
        raise NotImplementedError

    def output_constraint(self) -> tuple[OutputKind, str]:
        """Returns the kind of output that `format` asks for, and its schema if it has one."""
        if isinstance(self.format, dict):
            return "json_schema", json.dumps({**self.format, "x-guidance": LENIENT})
        kind: OutputKind = "json" if self.format else "text"
        return kind, ""


class Message(BaseMessage):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str = ""
    thinking: str = ""
    images: Images = []
    tool_name: str = ""

    def add_to(self, history: History) -> None:
        content = joined([Content(self.content), *map(image_content, self.images)])
        if self.role == "tool":
            history.add_result(content, self.tool_call_id, self.tool_name)
        elif self.role == "assistant":
            history.add_reply(content, self.thinking, [call.read() for call in self.tool_calls])
        else:
            history.add_message(self.role, content)


class ChatRequest(OllamaRequest):
    """A conversation to reply to."""

    messages: Messages[Message] = []
    tools: list[FunctionTool] = []

    @property
    def is_empty(self) -> bool:
        return not self.messages

    def response_fields(
        self, text: str, reasoning: str = "", calls: list[Json] | None = None
    ) -> Json:
        message: Json = {"role": "assistant", "content": text}
        if reasoning:
            message["thinking"] = reasoning
        if calls:
            message["tool_calls"] = calls
        return {"message": message}


class GenerateRequest(OllamaRequest):
    """A prompt to reply to. With `raw`, no chat template is applied."""

    prompt: str = ""
    system: str = ""
    images: Images = []
    raw: bool = False
    suffix: str = ""
    context: list[int] = []

    @property
    def is_empty(self) -> bool:
        return not (self.prompt or self.images)

    def response_fields(
        self, text: str, reasoning: str = "", calls: list[Json] | None = None
    ) -> Json:
        fields = {"response": text}
        if reasoning:
            fields["thinking"] = reasoning
        return fields
