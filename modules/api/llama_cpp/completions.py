"""Writes the responses of /completion and /infill, complete or in chunks."""

import re
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace

from ...callbacks import Done, SampledToken, Token
from ...errors import InglenookError
from ...types import Json
from ...web.errors import error_body
from ..openai.completions import CompletionWriter, token_logprobs
from ..response_stream import ResponseStream
from .requests import NativeRequest


@dataclass
class _Reply:
    """As much of one choice as is sent."""

    text: str = ""
    tokens: list[Token] = field(default_factory=list)
    first_token_at: float | None = None
    # Whether `n_indent` or `t_max_predict_ms` has ended it.
    is_cut: bool = False


class NativeWriter:
    """Builds llama.cpp's results, and ends a reply at the limits that editors set."""

    def __init__(self, body: NativeRequest, stream: ResponseStream) -> None:
        self._body = body
        self._stream = stream
        self._replies = [_Reply(is_cut=body.only_fills_cache) for _ in stream.choices]
        self._started_at = time.perf_counter()

    async def response(self) -> Json | list[Json]:
        """Reads the replies to their end. Several results make a list."""
        results = {}
        async for index, event in self._events():
            if isinstance(event, Done):
                reply = self._replies[index]
                content = self._content(reply.text, reply.tokens, self._body.return_tokens)
                results[index] = self._selected(self._ending(index, event) | content)
        ordered = [results[index] for index in sorted(results)]
        return ordered if len(ordered) > 1 else ordered[0]

    async def chunks(self) -> AsyncIterator[Json]:
        """Yields a chunk for each token, and a last one for each reply."""
        try:
            async for index, event in self._events():
                if isinstance(event, Done):
                    yield self._selected(self._ending(index, event) | self._content("", []))
                else:
                    yield {"index": index, "stop": False, **self._content(event.text, [event])}
        except InglenookError as error:
            yield error_body(error)

    async def _events(self) -> AsyncIterator[tuple[int, Token | Done]]:
        async for index, event in self._stream.events():
            reply = self._replies[index]
            if isinstance(event, Done):
                yield index, event
            elif isinstance(event, Token) and not reply.is_cut:
                yield index, self._add_token(reply, event)
                if reply.is_cut:
                    self._stream.generations[index].stream.cancel()

    def _add_token(self, reply: _Reply, token: Token) -> Token:
        """Adds a token to a reply, and returns it without any text that lies beyond the limits."""
        now = time.perf_counter()
        reply.first_token_at = reply.first_token_at or now
        text = reply.text + token.text
        line_start = max(reply.text.rfind("\n"), 0)
        if self._body.n_indent:
            shallow_line = re.compile(rf"\n[ \t]{{0,{self._body.n_indent - 1}}}(?=[^ \t])")
            found = shallow_line.search(text, line_start)
            if found:
                text = text[: found.end()]
                reply.is_cut = True
        milliseconds = 1000 * (now - reply.first_token_at)
        if "\n" in token.text and 0 < self._body.t_max_predict_ms < milliseconds:
            reply.is_cut = True
        token = replace(token, text=text[len(reply.text) :])
        reply.text = text
        reply.tokens.append(token)
        return token

    def _content(self, text: str, tokens: Sequence[Token], with_ids: bool = True) -> Json:
        ids = [token.id for token in tokens if token.id is not None] if with_ids else []
        content: Json = {"content": text, "tokens": ids}
        sampled = [token.sampled for token in tokens if token.sampled]
        if sampled:
            content["completion_probabilities"] = _probabilities(sampled)
        return content

    def _ending(self, index: int, done: Done) -> Json:
        generation = self._stream.generations[index]
        reply = self._replies[index]
        usage = done.usage
        is_limited = reply.is_cut or done.reason != "stop"
        is_client_stop = not is_limited and done.stop not in (None, *generation.prompt.stops)
        stop_type = "word" if is_client_stop else "eos"
        now = time.perf_counter()
        first_token_at = reply.first_token_at or now
        read_tokens = usage.prompt_tokens - usage.cached_tokens
        return {
            "index": index,
            "stop": True,
            "model": generation.model,
            "prompt": generation.prompt.text,
            "generation_settings": generation.sampling.model_dump(),
            "stop_type": "limit" if is_limited else stop_type,
            "stopping_word": done.stop if is_client_stop else "",
            "has_new_line": "\n" in reply.text,
            "truncated": generation.prompt.remark is not None,
            "tokens_evaluated": usage.prompt_tokens,
            "tokens_cached": usage.cached_tokens,
            "tokens_predicted": usage.completion_tokens,
            "timings": {
                "cache_n": usage.cached_tokens,
                **_timings("prompt", read_tokens, first_token_at - self._started_at),
                **_timings("predicted", usage.completion_tokens, now - first_token_at),
            },
        }

    def _selected(self, result: Json) -> Json:
        """Returns only the `response_fields`, if there are any. "a/b" names b within a."""
        if not self._body.response_fields:
            return result
        nested = {
            f"{name}/{inner}": value
            for name, group in result.items()
            if isinstance(group, dict)
            for inner, value in group.items()
        }
        known = result | nested
        return {name: known[name] for name in self._body.response_fields if name in known}


class DualWriter(CompletionWriter):
    """Writes /completions, which OpenAI's clients and llama.cpp's each read in their own way."""

    def wrap(self, kind: str, choices: list[Json]) -> Json:
        first = choices[0] if choices else {"text": "", "finish_reason": "stop"}
        native = {"content": first["text"], "stop": first["finish_reason"] is not None}
        return super().wrap(kind, choices) | native


def _probabilities(sampled: Sequence[SampledToken]) -> list[Json]:
    """Returns log probabilities as OpenAI's chat has them, with each token's id."""
    entries = token_logprobs(sampled)
    for entry, token in zip(entries, sampled, strict=True):
        for described, candidate in zip([entry, *entry["top_logprobs"]], token.probs, strict=True):
            described["id"] = candidate.id
    return entries


def _timings(phase: str, tokens: int, seconds: float) -> Json:
    return {
        f"{phase}_n": tokens,
        f"{phase}_ms": 1000 * seconds,
        f"{phase}_per_token_ms": 1000 * seconds / tokens if tokens else 0,
        f"{phase}_per_second": tokens / seconds if seconds else 0,
    }
