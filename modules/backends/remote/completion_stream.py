"""Streams one reply from a remote server, and reports it as Inglenook's events."""

import json
from dataclasses import dataclass, field
from typing import Any

from ...callbacks import (
    UNKNOWN_TOKEN_ID,
    Callback,
    Done,
    FinishReason,
    Progress,
    Token,
    ToolCall,
    ToolCallDelta,
    Usage,
)
from ...errors import RemoteFailed
from ...library.models.remotes import RemoteServer
from ...types import BackendRequest, Json
from ..http_streaming import event_data
from .refusals import Post
from .server import error_message, response_error

# Values of `finish_reason`. Mistral, vLLM and DeepSeek have added some to OpenAI's.
LENGTH_REASONS = ("length", "model_length")
FAILURE_REASONS = ("error", "abort", "insufficient_system_resource")


@dataclass
class _PartialCall:
    """What has arrived of one tool call."""

    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    reported_pieces: int = 0


class CompletionStream:
    """One request to an OpenAI-compatible server for a completion or a chat completion."""

    def __init__(
        self, server: RemoteServer, request: BackendRequest, callback: Callback, echo: str = ""
    ) -> None:
        """`echo` is text that the server may repeat at the start. It is left out of the reply."""
        self._server = server
        self._callback = callback
        self._echo = echo
        self._usage: Json = {}
        self._prompt_tokens = len(request.prompt)
        self._delta_count = 0
        self._reason: FinishReason | None = None
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int, _PartialCall] = {}

    def done(self, reason: FinishReason) -> Done:
        """Returns the reply's last event. A count that the server did not give is an estimate."""
        prompt = _count(self._usage, "prompt_tokens", self._prompt_tokens)
        cached = _count(self._usage.get("prompt_tokens_details"), "cached_tokens", 0)
        completion = _count(self._usage, "completion_tokens", self._delta_count)
        return Done(reason, Usage(prompt, min(cached, prompt), completion))

    async def run(self, post: Post, path: str, body: Json) -> Done:
        """Sends the request, reports tokens and tool calls, and returns the last event."""
        name = self._server.name
        self._callback(Progress(f"Waiting for {name}"))
        async with post(path, body) as response:
            if not response.is_success:
                raise response_error(self._server, response)
            if "json" in response.headers.get("content-type", ""):  # not streamed
                self._read_chunk(await response.aread())
            else:
                async for data in event_data(response):
                    if data == b"[DONE]":
                        self._reason = self._reason or "stop"
                        break
                    self._read_chunk(data)
        if self._reason is None:
            raise RemoteFailed(f"{name} broke off the reply. Try again.")
        for call in self._calls:
            arguments = "".join(call.pieces)
            try:
                self._callback(ToolCall.of(call.name, arguments, call.id))
            except ValueError:  # the call is malformed, or was cut short by the length limit
                self._callback(Token(f"{call.name} {arguments}", UNKNOWN_TOKEN_ID))
        return self.done(self._reason)

    def _read_chunk(self, data: bytes) -> None:
        chunk = json.loads(data or b"{}")
        if chunk.get("error") or chunk.get("object") == "error":
            raise RemoteFailed(f"{self._server.name} says: {error_message(self._server, data)}.")
        if isinstance(chunk.get("usage"), dict):
            self._usage |= {name: value for name, value in chunk["usage"].items() if value}
        for choice in (chunk.get("choices") or [])[:1]:
            delta = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
            self._read_delta(delta)
            reason = choice.get("finish_reason")
            if reason == "content_filter":
                raise RemoteFailed(f"The content filter of {self._server.name} ended the reply.")
            if reason in FAILURE_REASONS:
                raise RemoteFailed(f"{self._server.name} gave up ({reason}). Try again.")
            if reason:
                self._reason = "length" if reason in LENGTH_REASONS else "stop"

    def _read_delta(self, delta: Json) -> None:
        text, reasoning = _text_and_reasoning(delta.get("content") or delta.get("refusal"))
        reasoning += _storable(delta.get("reasoning_content") or delta.get("reasoning"))
        if text and self._echo:
            text = text.removeprefix(self._echo)
            self._echo = ""
        if text or reasoning:
            self._delta_count += 1
            self._callback(Token(text, UNKNOWN_TOKEN_ID, reasoning))
        for index, piece in enumerate(delta.get("tool_calls") or ()):
            self._read_call(piece.get("index", index), piece)

    def _read_call(self, index: int, piece: Json) -> None:
        function = piece.get("function") or {}
        call = self._call_at.get(index)
        # Gemini gives all its calls one index, so a second name also starts a call.
        is_another = call and function.get("name") and call.pieces and piece.get("id") != call.id
        if call is None or is_another:
            call = self._call_at[index] = _PartialCall(piece.get("id") or ToolCall.of("", {}).id)
            self._calls.append(call)
        call.name = _storable(function.get("name")) or call.name
        arguments = function.get("arguments")
        if arguments:
            text = _storable(arguments if isinstance(arguments, str) else json.dumps(arguments))
            call.pieces.append(text)
            self._delta_count += 1
        # A delta must name its tool, so pieces wait until the name has come.
        if call.name:
            for text in call.pieces[call.reported_pieces :]:
                self._callback(ToolCallDelta(call.id, call.name, text))
            call.reported_pieces = len(call.pieces)


def _count(usage: Any, name: str, estimate: int) -> int:
    value = usage.get(name) if isinstance(usage, dict) else None
    return value if isinstance(value, int) and value > 0 else estimate


def _text_and_reasoning(content: str | list[Json] | None) -> tuple[str, str]:
    """Reads a delta's content. Mistral's reasoning models send a list of typed parts."""
    if not isinstance(content, list):
        return _storable(content), ""
    text = "".join(part.get("text") or "" for part in content)
    thoughts = [_text_and_reasoning(part.get("thinking"))[0] for part in content]
    return _storable(text), "".join(thoughts)


def _storable(text: str | None) -> str:
    """Replaces half surrogate pairs, which JSON can hold but the database cannot."""
    return (text or "").encode(errors="replace").decode()
