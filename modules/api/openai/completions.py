"""Writes the responses of /v1/completions and /v1/chat/completions, complete or in chunks."""

import re
import secrets
import time
from collections.abc import AsyncIterator, Sequence

from ...callbacks import (
    Done,
    Progress,
    PromptLogprobs,
    SampledToken,
    StreamEvent,
    Token,
    TokenProb,
    ToolCallDelta,
)
from ...errors import InglenookError
from ...types import Json
from ...web.errors import error_body
from ...web.sse import Comment
from ..response_stream import Choice, ResponseStream, logprob
from .requests import BaseCompletionRequest, ChatRequest, CompletionRequest


class Writer:
    """Builds a completion response or its chunks. A subclass supplies each choice's content."""

    id_prefix = ""
    # The values of the `object` field.
    response_object = ""
    chunk_object = ""

    def __init__(self, body: BaseCompletionRequest, stream: ResponseStream) -> None:
        self._body = body
        self._stream = stream
        self._header = {
            "id": f"{self.id_prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": stream.model,
        }

    def choice_content(self, index: int, choice: Choice) -> Json:
        """Returns the content of a complete choice."""
        raise NotImplementedError

    def chunk_contents(self, index: int, event: StreamEvent, is_first: bool) -> list[Json]:
        """Returns the content of each chunk that an event causes. Done causes at least one."""
        raise NotImplementedError

    def finish_reason(self, choice: Choice) -> str:
        return choice.ending

    def response(self) -> Json:
        """Returns the complete response. The stream must have been read to its end."""
        choices = [
            _choice_json(index, self.choice_content(index, choice), self.finish_reason(choice))
            for index, choice in enumerate(self._stream.choices)
        ]
        return self.wrap(self.response_object, choices) | {"usage": self._usage()}

    async def chunks(self) -> AsyncIterator[Json | str]:
        """Yields the chunks of a streaming response.

        Usage comes with the last choice, or in a chunk of its own if the client asked for that.
        """
        choices = self._stream.choices
        has_usage_chunk = self._body.stream_options.include_usage
        started: set[int] = set()
        unfinished = len(choices)
        try:
            async for index, event in self._stream.events():
                if isinstance(event, Progress):
                    yield Comment(event.stage)
                    continue
                finish_reason = None
                if isinstance(event, Done):
                    unfinished -= 1
                    finish_reason = self.finish_reason(choices[index])
                for content in self.chunk_contents(index, event, is_first=index not in started):
                    started.add(index)
                    choice_json = _choice_json(index, content, finish_reason)
                    chunk = self.wrap(self.chunk_object, [choice_json])
                    if not unfinished and not has_usage_chunk:
                        chunk["usage"] = self._usage()
                    yield chunk
            if has_usage_chunk:
                yield self.wrap(self.chunk_object, []) | {"usage": self._usage()}
        except InglenookError as error:
            yield error_body(error)
        yield "[DONE]"

    def wrap(self, kind: str, choices: list[Json]) -> Json:
        return {**self._header, "object": kind, "choices": choices}

    def _usage(self) -> Json:
        """Returns the token counts. A prompt counts once, however many choices it has."""
        usages = [choice.done.usage for choice in self._stream.choices]
        one_per_prompt = usages[:: self._body.n]
        prompt_tokens = sum(usage.prompt_tokens for usage in one_per_prompt)
        cached_tokens = sum(usage.cached_tokens for usage in one_per_prompt)
        completion_tokens = sum(usage.completion_tokens for usage in usages)
        if self._body.max_tokens == 0:
            completion_tokens = 0  # one token is generated, but it is not sent
        return {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
            "prompt_tokens_details": {"cached_tokens": cached_tokens},
        }


def _choice_json(index: int, content: Json, finish_reason: str | None) -> Json:
    return {"index": index, "logprobs": None, **content, "finish_reason": finish_reason}


class CompletionWriter(Writer):
    """Writes text completions, with `echo` and the older format of log probabilities."""

    id_prefix = "cmpl"
    response_object = "text_completion"
    chunk_object = "text_completion"
    _body: CompletionRequest

    def __init__(self, body: BaseCompletionRequest, stream: ResponseStream) -> None:
        super().__init__(body, stream)
        self._offsets = [0] * len(stream.choices)

    def choice_content(self, index: int, choice: Choice) -> Json:
        return self._content(index, True, choice.prompt_logprobs, choice.text, choice.sampled)

    def chunk_contents(self, index: int, event: StreamEvent, is_first: bool) -> list[Json]:
        if isinstance(event, PromptLogprobs):
            return [self._content(index, is_first, event.tokens)]
        if isinstance(event, Token) and (event.text or event.sampled):
            sampled = [event.sampled] if event.sampled else []
            return [self._content(index, is_first, text=event.text, sampled=sampled)]
        return [self._content(index, is_first)] if isinstance(event, Done) else []

    def _content(
        self,
        index: int,
        is_first: bool,
        prompt_logprobs: Sequence[SampledToken] = (),
        text: str = "",
        sampled: Sequence[SampledToken] = (),
    ) -> Json:
        if self._body.max_tokens == 0:
            text = ""
            sampled = ()
        echo = self._stream.generations[index].prompt.text if is_first and self._body.echo else ""
        if self._body.logprobs is None:
            return {"text": echo + text}
        tokens = [*prompt_logprobs, *sampled]
        offsets = []
        for token in tokens:
            offsets.append(self._offsets[index])
            self._offsets[index] += len(token.text)
        logprobs = {
            "tokens": [token.probs[0].piece if token.probs else token.text for token in tokens],
            "token_logprobs": [
                logprob(token.probs[0]) if token.probs else None for token in tokens
            ],
            "top_logprobs": [_top_logprobs(token) for token in tokens],
            "text_offset": offsets,
        }
        return {"text": echo + text, "logprobs": logprobs}


def _top_logprobs(token: SampledToken) -> dict[str, float] | None:
    # Least likely first, so that of two tokens with the same text, the likelier one stays.
    by_logprob = sorted(token.probs, key=logprob)
    return {candidate.piece: logprob(candidate) for candidate in by_logprob} or None


class ChatWriter(Writer):
    """Writes chat completions, with reasoning and tool calls."""

    id_prefix = "chatcmpl"
    response_object = "chat.completion"
    chunk_object = "chat.completion.chunk"
    _body: ChatRequest

    def __init__(self, body: BaseCompletionRequest, stream: ResponseStream) -> None:
        super().__init__(body, stream)
        # The calls whose name has been sent, each as its choice's index and its own.
        self._named_calls: set[tuple[int, int]] = set()

    def finish_reason(self, choice: Choice) -> str:
        is_function_call = choice.ending == "tool_calls" and self._body.uses_functions
        return "function_call" if is_function_call else choice.ending

    def choice_content(self, index: int, choice: Choice) -> Json:
        message = {
            "role": "assistant",
            "content": "",
            **_text_fields(choice.text, choice.reasoning),
        }
        if choice.calls:
            calls = [call.document() for call in choice.calls]
            message |= {"content": choice.text or None, **self._call_fields(calls)}
        return {"message": message, **_logprobs_field(choice.sampled)}

    def chunk_contents(self, index: int, event: StreamEvent, is_first: bool) -> list[Json]:
        opening = {"role": "assistant", "content": ""} if is_first else {}
        if isinstance(event, ToolCallDelta):
            first, *others = self._call_deltas(index, event)
            return [{"delta": delta} for delta in (opening | first, *others)]
        if isinstance(event, Token) and (event.text or event.reasoning or event.sampled):
            delta = {**opening, **_text_fields(event.text, event.reasoning)}
            sampled = [event.sampled] if event.sampled else []
            return [{"delta": delta, **_logprobs_field(sampled)}]
        return [{"delta": opening}] if isinstance(event, Done) else []

    def _call_deltas(self, index: int, event: ToolCallDelta) -> list[Json]:
        """Returns a piece of a call's arguments, after a delta with its name if it is the first."""
        call_index = len(self._stream.choices[index].begun_calls) - 1
        calls: list[Json] = [{"function": {"arguments": event.arguments_text}}]
        if (index, call_index) not in self._named_calls:
            self._named_calls.add((index, call_index))
            name_only = {"name": event.name, "arguments": ""}
            calls.insert(0, {"id": event.id, "type": "function", "function": name_only})
        return [self._call_fields([{"index": call_index, **call}]) for call in calls]

    def _call_fields(self, calls: list[Json]) -> Json:
        if self._body.uses_functions:
            return {"function_call": calls[0]["function"]}
        return {"tool_calls": calls}


def _text_fields(text: str, reasoning: str) -> Json:
    fields = {"content": text, "reasoning_content": reasoning}
    return {name: value for name, value in fields.items() if value}


def _logprobs_field(sampled: Sequence[SampledToken]) -> Json:
    return {"logprobs": {"content": token_logprobs(sampled), "refusal": None}} if sampled else {}


def token_logprobs(sampled: Sequence[SampledToken]) -> list[Json]:
    """Returns the tokens' log probabilities in the format of chat completions."""
    entries = []
    for token in sampled:
        chosen, *likeliest = token.probs
        top_logprobs = [_logprob_entry(candidate) for candidate in likeliest]
        entries.append({**_logprob_entry(chosen), "top_logprobs": top_logprobs})
    return entries


def _logprob_entry(token: TokenProb) -> Json:
    """Returns one token's text, log probability and UTF-8 bytes."""
    # A token that holds part of a character spells its bytes as escapes.
    escaped = rb"\\x([89a-f][0-9a-f])|<0x([0-9A-F]{2})>"
    data = re.sub(escaped, lambda m: bytes([int(m[1] or m[2], 16)]), token.piece.encode())
    return {"token": token.piece, "logprob": logprob(token), "bytes": list(data)}
