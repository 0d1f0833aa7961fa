"""The replies to one API call, which a dialect reads as events, as blocks, or complete."""

import asyncio
import itertools
import math
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from ..callbacks import (
    Done,
    Progress,
    PromptLogprobs,
    SampledToken,
    StreamEvent,
    Token,
    TokenProb,
    ToolCall,
    ToolCallDelta,
    Usage,
)
from ..generation.generate import Generation
from ..jobs import call_in_thread
from ..web.streams import merged
from .call_sequencer import CallSequencer

# JSON has no minus infinity. This is what OpenAI sends for it.
MIN_LOGPROB = -9999.0
# How soon a response that is being slowed down notices that it was cancelled.
PACE_POLL_SECONDS = 0.1


def logprob(token: TokenProb) -> float:
    return math.log(token.prob) if token.prob else MIN_LOGPROB


@dataclass
class Choice:
    """One reply, as far as it has been generated."""

    text: str = ""
    reasoning: str = ""
    reasoning_tokens: int = 0
    calls: list[ToolCall] = field(default_factory=list)
    # Calls that have begun, with those that were cut off or invalid.
    begun_calls: list[str] = field(default_factory=list)
    sampled: list[SampledToken] = field(default_factory=list)
    prompt_logprobs: list[SampledToken] = field(default_factory=list)
    done: Done = field(default_factory=lambda: Done("cancelled", Usage(0, 0, 0)))

    def add_event(self, event: StreamEvent) -> None:
        match event:
            case Token():
                self.text += event.text
                self.reasoning += event.reasoning
                if event.reasoning:
                    self.reasoning_tokens += 1
                if event.sampled:
                    self.sampled.append(event.sampled)
            case PromptLogprobs():
                self.prompt_logprobs += event.tokens
            case ToolCallDelta() if self.begun_calls[-1:] != [event.id]:
                self.begun_calls.append(event.id)
            case ToolCall():
                self.calls.append(event)
            case Done():
                self.done = event

    @property
    def ending(self) -> Literal["stop", "length", "tool_calls"]:
        ends_with_call = bool(self.calls) and self.calls[-1].id == self.begun_calls[-1]
        if self.done.reason == "length" and not ends_with_call:
            return "length"
        return "tool_calls" if self.calls else "stop"


@dataclass
class Block:
    """A run of reasoning, a run of text, or one tool call within a reply."""

    kind: Literal["reasoning", "text", "call"]
    index: int
    text: str = ""
    call_id: str = ""
    tool_name: str = ""
    # The finished call. A block that closes without one was cut off, or is invalid.
    call: ToolCall | None = None


@dataclass(frozen=True)
class BlockEvent:
    """Says that a block has opened, has grown by `text`, or has closed."""

    kind: Literal["open", "grow", "close"]
    block: Block
    text: str = ""


async def _with_output_hook(generation: Generation) -> AsyncIterator[StreamEvent]:
    """Yields a generation's events, holding its text back if a hook revises all of it.

    Text that has been sent to the client cannot be taken back.
    """
    held_text = ""
    async for event in generation.stream:
        if generation.revise and isinstance(event, Token):
            held_text += event.text
            event = replace(event, text="")
        elif generation.revise and held_text and isinstance(event, ToolCallDelta | ToolCall | Done):
            # A hook that hangs must not use up the event loop's few threads.
            revising = call_in_thread(partial(generation.revise, held_text))
            revised = await asyncio.wrap_future(revising)
            held_text = ""
            yield Token(revised)
        yield event


class ResponseStream:
    """Merges the generations of one API call, and collects each one into a `Choice`."""

    def __init__(self, tokens_per_second: float = 0, streams_calls: bool = False) -> None:
        """Limits the stream to `tokens_per_second`, unless that is 0.

        Without `streams_calls`, only valid calls are reported, each with a single delta.
        """
        self.generations: list[Generation] = []
        self.choices: list[Choice] = []
        self._tokens_per_second = tokens_per_second
        self._streams_calls = streams_calls
        self._is_cancelled = False

    def add(self, generation: Generation) -> None:
        self.generations.append(generation)
        self.choices.append(Choice())

    @property
    def model(self) -> str:
        return self.generations[0].model

    @property
    def choice(self) -> Choice:
        """The first choice, for dialects that have only one."""
        return self.choices[0]

    def cancel(self) -> None:
        self._is_cancelled = True
        for generation in self.generations:
            generation.stream.cancel()

    async def events(self) -> AsyncIterator[tuple[int, StreamEvent]]:
        """Yields each event with the index of its choice, after adding it to that choice."""
        streams = [self._events_of(generation) for generation in self.generations]
        async for index, event in merged(streams):
            self.choices[index].add_event(event)
            yield index, event
            if self._tokens_per_second and isinstance(event, Token):
                await self._wait(1 / self._tokens_per_second)

    async def blocks(self) -> AsyncIterator[BlockEvent | Progress]:
        """Yields a reply as content blocks, as the Messages and Responses APIs send it."""
        block: Block | None = None
        indices = itertools.count()
        async for _, event in self.events():
            if isinstance(event, Progress):
                yield event
            elif isinstance(event, ToolCall) and block:
                block.call = event
                yield BlockEvent("close", block)
                block = None
            for piece in _pieces(event):
                if block is None or (piece.kind, piece.call_id) != (block.kind, block.call_id):
                    if block:
                        yield BlockEvent("close", block)
                    block = replace(piece, index=next(indices), text="")
                    yield BlockEvent("open", block)
                block.text += piece.text
                yield BlockEvent("grow", block, piece.text)
        if block:
            yield BlockEvent("close", block)

    async def _events_of(self, generation: Generation) -> AsyncIterator[StreamEvent]:
        sequencer = CallSequencer()
        async for event in _with_output_hook(generation):
            if self._streams_calls or not isinstance(event, ToolCallDelta):
                for ready in sequencer.add(event):
                    yield ready

    async def _wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self._is_cancelled and time.monotonic() < end:
            await asyncio.sleep(min(end - time.monotonic(), PACE_POLL_SECONDS))


def _pieces(event: StreamEvent) -> list[Block]:
    """Returns what an event adds to the reply's blocks."""
    if isinstance(event, ToolCallDelta):
        return [Block("call", 0, event.arguments_text, event.id, event.name)]
    if isinstance(event, Token):
        pieces = [Block("reasoning", 0, event.reasoning), Block("text", 0, event.text)]
        return [piece for piece in pieces if piece.text]
    return []
