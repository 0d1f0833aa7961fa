"""Anthropic's Messages routes, and the functions that write their responses."""

import secrets
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from fastapi import APIRouter, Request

from ...callbacks import Progress
from ...errors import ContextOverflow, InglenookError
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner
from ...web.sse import NamedEvent
from ..request_runner import RequestRunner
from ..response_stream import Block, BlockEvent, ResponseStream
from .requests import CountRequest, MessagesRequest
from .translate import chat_prompt, messages_batch

ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
# For each kind of block, the type of its delta and the field that holds the new text.
DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}
# Clients send a thinking block back only if it has a signature. Nothing checks its value.
SIGNATURE = "inglenook"


def error_body(error: InglenookError) -> Json:
    """Returns an error in Anthropic's format, for a response or for an event."""
    default = "invalid_request_error" if error.status < 500 else "api_error"
    kind = ERROR_TYPES.get(error.status, default)
    # Clients such as Claude Code recognise a full context by these words.
    prefix = "prompt is too long: " if isinstance(error, ContextOverflow) else ""
    return NamedEvent(type="error", error={"type": kind, "message": f"{prefix}{error}"})


def router(runner: RequestRunner) -> APIRouter:
    routes = APIRouter(prefix="/v1/messages", tags=["Anthropic"], route_class=ThreadedBodyRoute)

    @routes.post("")
    async def messages(http: Request, caller: CurrentOwner, body: MessagesRequest) -> Any:
        """Replies to a conversation."""
        batch = await runner.translate(messages_batch, body, caller)
        if body.stream:
            return await runner.stream(http, batch, _events)
        return await runner.respond(http, batch, _response)

    @routes.post("/count_tokens")
    async def count_tokens(http: Request, caller: CurrentOwner, body: CountRequest) -> Json:
        """Returns the number of tokens in a conversation's prompt."""
        request = await runner.translate(chat_prompt, body, caller)
        async with runner.with_model(http, body.model):
            prompt = await runner.ask_model(partial(runner.app.prompt_builder.build, request))
        return {"input_tokens": len(prompt.tokens)}

    return routes


async def _response(stream: ResponseStream) -> Json:
    """Reads the reply to its end, and returns the complete message."""
    content = []
    async for block_event in stream.blocks():
        if isinstance(block_event, BlockEvent) and block_event.kind == "close":
            content.append(_content_block(block_event.block, is_complete=True))
    return {
        **_empty_message(stream),
        "content": content,
        **_stop_fields(stream),
        "usage": _usage(stream),
    }


async def _events(stream: ResponseStream) -> AsyncIterator[Json]:
    """Yields the events of a streaming response."""
    yield NamedEvent(type="message_start", message=_empty_message(stream))
    try:
        async for block_event in stream.blocks():
            if isinstance(block_event, Progress):
                yield NamedEvent(type="ping")
                continue
            for event in _block_events(block_event):
                yield event
    except InglenookError as error:
        yield error_body(error)
    else:
        yield NamedEvent(type="message_delta", delta=_stop_fields(stream), usage=_usage(stream))
        yield NamedEvent(type="message_stop")


def _block_events(block_event: BlockEvent) -> Iterator[NamedEvent]:
    """Yields the events for a block that opens, grows or closes."""
    block = block_event.block

    def event(kind: str, **fields: Any) -> NamedEvent:
        return NamedEvent(type=f"content_block_{kind}", index=block.index, **fields)

    if block_event.kind == "open":
        yield event("start", content_block=_content_block(block, is_complete=False))
    elif block_event.kind == "grow":
        kind, field = DELTAS[block.kind]
        yield event("delta", delta={"type": kind, field: block_event.text})
    else:
        if block.kind == "reasoning":
            yield event("delta", delta={"type": "signature_delta", "signature": SIGNATURE})
        yield event("stop")


def _content_block(block: Block, is_complete: bool) -> Json:
    if block.kind == "call":
        arguments = block.call.arguments if block.call else {}
        return {
            "type": "tool_use",
            "id": block.call_id,
            "name": block.tool_name,
            "input": arguments,
        }
    if block.kind == "reasoning":
        signature = SIGNATURE if is_complete else ""
        return {"type": "thinking", "thinking": block.text, "signature": signature}
    return {"type": "text", "text": block.text}


def _empty_message(stream: ResponseStream) -> Json:
    return {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": stream.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {"input_tokens": len(stream.generations[0].prompt.tokens), "output_tokens": 0},
    }


def _stop_fields(stream: ResponseStream) -> Json:
    """Returns why the reply ended. The template's own stop strings count as `end_turn`."""
    choice = stream.choice
    hit_client_stop = choice.done.stop not in (None, *stream.generations[0].prompt.stops)
    if hit_client_stop and not choice.calls:
        return {"stop_reason": "stop_sequence", "stop_sequence": choice.done.stop}
    return {"stop_reason": STOP_REASONS[choice.ending], "stop_sequence": None}


def _usage(stream: ResponseStream) -> Json:
    """Returns the token counts. In this API, `input_tokens` leaves out the cached tokens."""
    usage = stream.choice.done.usage
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
    }
