"""Writes a generation as one response, or as chunks."""

import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

from ...callbacks import Done, Progress, Token, Usage
from ...errors import InglenookError
from ...generation.generate import Generation
from ...web.events import Comment
from ...web.server import error_body

Json = dict[str, Any]


class CompletionWriter:
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, generation: Generation) -> None:
        self._stream = generation.stream
        self._header = {
            "id": f"{self.id_prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": generation.model,
        }

    def whole_choice(self, new: Token) -> Json:
        return {"text": new.text}

    def chunk_choice(self, new: Token, is_first: bool) -> Json:
        return {"text": new.text}

    async def whole(self) -> Json:
        events = [event async for event in self._stream]
        tokens = [event for event in events if isinstance(event, Token)]
        text, reasoning = "".join(t.text for t in tokens), "".join(t.reasoning for t in tokens)
        done = events[-1]
        assert isinstance(done, Done)
        response = self._wrap(
            self.whole_object, self.whole_choice(Token(text, None, reasoning)), done.reason
        )
        return {**response, "usage": _usage(done.usage)}

    async def chunks(self, usage_apart: bool) -> AsyncIterator[Json | str]:
        """Usage comes with the last choice, or in a chunk of its own if the client asked."""
        is_first = True
        try:
            async for event in self._stream:
                if isinstance(event, Token) and (event.text or event.reasoning):
                    yield self._wrap(self.chunk_object, self.chunk_choice(event, is_first))
                    is_first = False
                elif isinstance(event, Progress):
                    yield Comment(event.stage)
                elif isinstance(event, Done):
                    choice = self.chunk_choice(Token(""), is_first)
                    last = self._wrap(self.chunk_object, choice, event.reason)
                    if usage_apart:
                        yield last
                        last = {**last, "choices": []}
                    yield {**last, "usage": _usage(event.usage)}
        except InglenookError as error:
            yield error_body(error)
        yield "[DONE]"

    def _wrap(self, kind: str, content: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}
        return {**self._header, "object": kind, "choices": [choice]}


class ChatWriter(CompletionWriter):
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def whole_choice(self, new: Token) -> Json:
        return {"message": {"role": "assistant", "content": "", **_contents(new)}}

    def chunk_choice(self, new: Token, is_first: bool) -> Json:
        opening = {"role": "assistant", "content": ""} if is_first else {}
        return {"delta": {**opening, **_contents(new)}}


def _contents(new: Token) -> Json:
    fields = {"content": new.text, "reasoning_content": new.reasoning}
    return {name: text for name, text in fields.items() if text}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
