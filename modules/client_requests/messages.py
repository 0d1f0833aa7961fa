"""Chat messages in OpenAI's form."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from ..chat.prompt.turns import Turn
from .base import LenientBody
from .content import Content, Parts, as_text, image_content, joined, unreadable_content
from .history import History, PastCall


class ImageUrl(LenientBody):
    url: str = Field(max_length=2**26)
    detail: str = ""


class ContentPart(LenientBody):
    type: Literal["text", "refusal", "image_url", "input_audio", "video_url", "file"]
    text: str = ""
    refusal: str = ""
    image_url: Annotated[
        ImageUrl | None, BeforeValidator(lambda v: {"url": v} if isinstance(v, str) else v)
    ] = None

    def read(self) -> Content:
        if self.type in ("text", "refusal"):
            return Content(self.text or self.refusal)
        if self.image_url:
            return image_content(self.image_url.url)
        return unreadable_content(self.type)


class Invocation(LenientBody):
    """The name and the arguments of a called function."""

    name: str = ""
    arguments: Any = ""


class Call(LenientBody):
    """A tool call that the assistant made earlier in the conversation."""

    id: str = ""
    type: Literal["function"] = "function"
    index: int = 0
    function: Invocation

    def read(self) -> PastCall:
        return PastCall(self.function.name, self.function.arguments, self.id)


class BaseMessage(LenientBody):
    """What OpenAI's and Ollama's messages share."""

    tool_calls: list[Call] = []
    tool_call_id: str = ""

    @model_validator(mode="before")
    @classmethod
    def _result_as_text(cls, data: Any) -> Any:
        """Accepts a tool's return value where its text should be."""
        if not isinstance(data, dict) or data.get("role") not in ("tool", "function"):
            return data
        if isinstance(data.get("content"), dict | int | float):
            return {**data, "content": as_text(data["content"])}
        return data

    def add_to(self, history: History) -> None:
        raise NotImplementedError


class ChatMessage(BaseMessage):
    """One message of a conversation, in OpenAI's format."""

    # The role `function` and `function_call` are the older forms of `tool` and `tool_calls`.
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Parts[ContentPart] = []
    reasoning_content: str = ""
    function_call: Invocation | None = None
    name: str = ""
    annotations: list[Any] = []

    def add_to(self, history: History) -> None:
        content = joined(part.read() for part in self.content)
        if self.role == "tool" or self.role == "function":
            history.add_result(content, self.tool_call_id, self.name)
        elif self.role == "assistant":
            calls = [call.read() for call in self.tool_calls]
            if self.function_call:
                calls.append(PastCall(self.function_call.name, self.function_call.arguments))
            history.add_reply(content, self.reasoning_content, calls)
        else:
            history.add_message(self.role, content)


def turns_from(messages: Sequence[BaseMessage]) -> list[Turn]:
    history = History()
    for message in messages:
        message.add_to(history)
    return history.turns()
