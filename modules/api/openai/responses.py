"""Writes the response of /v1/responses, complete or as events. Nothing is stored."""

import itertools
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from ...callbacks import Progress
from ...errors import InglenookError
from ...types import Json, Tool
from ...web.sse import Comment, NamedEvent
from ..response_stream import Block, BlockEvent, ResponseStream
from .responses_request import ResponseRequest
from .responses_tools import OfferedTool, partial_input, whole_input

ID_PREFIXES = {
    "text": "msg",
    "reasoning": "rs",
    "function": "fc",
    "custom": "ctc",
    "tool_search": "tsc",
}


class ResponseWriter:
    """Turns a reply's blocks into the output items of the Responses API."""

    def __init__(self, body: ResponseRequest, stream: ResponseStream) -> None:
        self._stream = stream
        self._id = secrets.token_hex(12)
        self._sequence_numbers = itertools.count()
        self._output: list[Json] = []
        self._tools = body.tools_by_name()
        # As much of a custom tool's text as has been sent.
        self._sent_input = ""
        echoed = {
            "tools",
            "tool_choice",
            "parallel_tool_calls",
            "max_output_tokens",
            "instructions",
        }
        self._header = {
            **body.model_dump(include=echoed),
            **stream.generations[0].sampling.model_dump(include={"temperature", "top_p"}),
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": stream.model,
            "store": False,
        }

    async def response(self) -> Json:
        """Reads the reply to its end, and returns the complete response."""
        async for block_event in self._stream.blocks():
            if isinstance(block_event, BlockEvent) and block_event.kind == "close":
                self._output.append(self._item(block_event.block))
        return self._final_response()

    async def events(self) -> AsyncIterator[Json | str]:
        """Yields the events of a streaming response."""
        for kind in ("created", "in_progress"):
            yield self._event(kind, response=self._response("in_progress"))
        try:
            async for block_event in self._stream.blocks():
                if isinstance(block_event, Progress):
                    yield Comment(block_event.stage)
                    continue
                for event in self._block_events(block_event):
                    yield event
        except InglenookError as error:
            problem = {"code": "server_error", "message": str(error)}
            yield self._event("failed", response=self._response("failed", error=problem))
            yield NamedEvent(
                self._event("", **problem, param=error.field, error=problem), type="error"
            )
        else:
            response = self._final_response()
            yield self._event(response["status"], response=response)

    def _block_events(self, block_event: BlockEvent) -> Iterator[Json]:
        """Yields the events for a block that opens, grows or closes."""
        block = block_event.block
        location = {"item_id": self._item_id(block), "output_index": block.index}
        if block_event.kind == "open":
            item = self._item(block, is_complete=False)
            yield self._event("output_item.added", output_index=block.index, item=item)
        is_call = block.kind == "call"
        # Agents run a call as soon as its item is done, so an unfinished one is never done.
        if is_call and block_event.kind == "close" and not block.call:
            return
        content_events = self._call_events if is_call else self._text_events
        for kind, fields in content_events(block_event):
            yield self._event(kind, **location, **fields)
        if block_event.kind == "close":
            item = self._item(block)
            self._output.append(item)
            yield self._event("output_item.done", output_index=block.index, item=item)

    def _text_events(self, block_event: BlockEvent) -> Iterator[tuple[str, Json]]:
        block = block_event.block
        name = "output_text" if block.kind == "text" else "reasoning_text"
        part = {"content_index": 0, "part": _part(block)}
        fields = {"content_index": 0, **({"logprobs": []} if block.kind == "text" else {})}
        if block_event.kind == "open":
            yield "content_part.added", part
        elif block_event.kind == "grow":
            yield f"{name}.delta", {**fields, "delta": block_event.text}
        else:
            yield f"{name}.done", {**fields, "text": block.text}
            yield "content_part.done", part

    def _call_events(self, block_event: BlockEvent) -> Iterator[tuple[str, Json]]:
        block = block_event.block
        kind = self._tool(block).kind
        if block_event.kind == "open":
            self._sent_input = ""
        elif kind == "function" and block.call:
            yield "function_call_arguments.done", {"arguments": block.text}
        elif kind == "function":
            yield "function_call_arguments.delta", {"delta": block_event.text}
        elif kind == "custom":
            text = whole_input(block.call) if block.call else partial_input(block.text)
            if len(text) > len(self._sent_input):
                yield "custom_tool_call_input.delta", {"delta": text[len(self._sent_input) :]}
                self._sent_input = text
            if block.call:
                yield "custom_tool_call_input.done", {"input": text}

    def _event(self, kind: str, **fields: Any) -> NamedEvent:
        return NamedEvent(
            type=f"response.{kind}", sequence_number=next(self._sequence_numbers), **fields
        )

    def _item(self, block: Block, is_complete: bool = True) -> Json:
        """Returns a block as an output item."""
        status = "completed" if is_complete else "in_progress"
        item: Json = {"id": self._item_id(block), "status": status}
        if block.kind == "call":
            return {**item, "call_id": block.call_id, **self._call_fields(block)}
        item["content"] = [_part(block)] if is_complete else []
        if block.kind == "reasoning":
            return {**item, "type": "reasoning", "summary": []}
        return {**item, "type": "message", "role": "assistant"}

    def _item_id(self, block: Block) -> str:
        kind = self._tool(block).kind if block.kind == "call" else block.kind
        return f"{ID_PREFIXES[kind]}_{self._id}{block.index}"

    def _tool(self, block: Block) -> OfferedTool:
        """Returns the called tool. A remote model may call one that was not offered."""
        name = block.tool_name
        return self._tools.get(name) or OfferedTool(Tool(name), "function", name)

    def _call_fields(self, block: Block) -> Json:
        tool = self._tool(block)
        call = block.call
        if tool.kind == "tool_search":
            arguments = call.arguments if call else {}
            return {"type": "tool_search_call", "execution": "client", "arguments": arguments}
        names = {"name": tool.name, **({"namespace": tool.namespace} if tool.namespace else {})}
        if tool.kind == "custom":
            return {"type": "custom_tool_call", **names, "input": whole_input(call) if call else ""}
        return {"type": "function_call", **names, "arguments": block.text}

    def _response(self, status: str, **fields: Any) -> Json:
        null_fields = dict.fromkeys(("error", "incomplete_details", "usage"))
        return {
            **self._header,
            **null_fields,
            "status": status,
            "output": list(self._output),
            **fields,
        }

    def _final_response(self) -> Json:
        choice = self._stream.choice
        counts = choice.done.usage
        usage = {
            "input_tokens": counts.prompt_tokens,
            "input_tokens_details": {
                "cached_tokens": counts.cached_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": counts.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": choice.reasoning_tokens},
            "total_tokens": counts.prompt_tokens + counts.completion_tokens,
        }
        if choice.ending != "length":
            return self._response("completed", usage=usage)
        details = {"reason": "max_output_tokens"}
        return self._response("incomplete", usage=usage, incomplete_details=details)


def _part(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": block.text}
    return {"type": "output_text", "text": block.text, "annotations": [], "logprobs": []}
