"""Fetches a remote server's likeliest next tokens, and works out what its samplers do to them."""

import math
from dataclasses import dataclass, replace

from ...callbacks import UNKNOWN_TOKEN_ID, TokenDistribution, Usage
from ...engine.sampling import top_tokens
from ...engine.sampling.top_tokens import TopTokens
from ...errors import RemoteFailed
from ...library.models.remotes import RemoteSource
from ...types import BackendRequest, Json, ModelInfo
from ..chart import first_token_request, piece_of
from ..llama_cpp import chart as llama_cpp_chart
from ..llama_cpp import requests as llama_cpp
from .refusals import Post
from .requests import LLAMA_CPP, ServerKind, request_for
from .server import error_message, response_error

# How many tokens to ask for, until the server accepts. These are OpenAI's limits for chats and for
# plain completions.
COUNTS = (20, 5)
# A server does not say how many tokens its model has. This is typical.
ASSUMED_VOCABULARY_SIZE = 128_000
# Some servers round their log-probabilities, so they may add up to a little more than 1.
MAX_TOTAL_PROBABILITY = 1.05


@dataclass
class RankedTokens:
    """The samplers' `TokenLookup`, in which a token's rank stands in for its id."""

    pieces: list[str]
    end_ids: frozenset[int] = frozenset()

    def encode_fragment(self, text: str) -> list[int]:
        return [rank for rank, piece in enumerate(self.pieces) if piece == text][:1]

    def piece(self, token: int) -> str:
        return self.pieces[token] if token < len(self.pieces) else ""


class RemoteChart:
    """The next-token chart of one remote model."""

    def __init__(self, post: Post, source: RemoteSource, kind: ServerKind, info: ModelInfo) -> None:
        self._post = post
        self._server = source.server
        self._model_id = source.model.id
        self._kind = kind
        self._info = info

    async def fetch(self, request: BackendRequest) -> tuple[TopTokens | None, Usage]:
        """Asks for one token with its alternatives. That may cost money, so it is never "quick"."""
        if request.distribution_mode == "if quick":
            return None, Usage(len(request.prompt), 0, 0)
        pairs = await self._ask(request)
        if not pairs:
            raise RemoteFailed(
                f"{self._server.name} gave no log probabilities, which the chart needs."
            )
        logprobs = [logprob for _, logprob in pairs]
        if not sum(map(math.exp, logprobs)) <= MAX_TOTAL_PROBABILITY:  # also true of NaN
            raise RemoteFailed(
                f"The probabilities from {self._server.name} add up to more than 1, so they "
                "cannot be charted."
            )
        top = TopTokens(
            ids=list(range(len(pairs))),
            pieces=[piece for piece, _ in pairs],
            logprobs=logprobs,
            vocabulary_size=max(ASSUMED_VOCABULARY_SIZE, len(pairs)),
        )
        return top, Usage(len(request.prompt), 0, 1)

    def apply_samplers(self, request: BackendRequest, top: TopTokens) -> TokenDistribution:
        """Returns the distribution that the server would sample from, as far as it is known."""
        # No seed may have been drawn for this server, and XTC needs one.
        sampling = request.sampling.model_copy(update={"seed": max(request.sampling.seed, 0)})
        if self._kind is LLAMA_CPP:
            sampling = llama_cpp.as_applied(sampling)
        elif self._kind.sampler_order:
            sampling = sampling.model_copy(update={"sampler_priority": self._kind.sampler_order})
        chart = top_tokens.distribution(
            top,
            sampling,
            RankedTokens(top.pieces),
            history=None,
            count=request.top_logprobs,
            xtc_spares_line_ends=self._kind is not LLAMA_CPP,
        )
        bars = tuple(replace(bar, id=UNKNOWN_TOKEN_ID) for bar in chart.bars)
        return replace(chart, bars=bars, vocabulary_size=None)

    async def _ask(self, request: BackendRequest) -> list[tuple[str, float]]:
        """Returns the likeliest tokens. It asks for fewer if the server refuses so many."""
        counts: tuple[int, ...] = COUNTS
        bias = ""
        if self._kind is LLAMA_CPP:
            counts = (llama_cpp_chart.TOP_TOKENS, *COUNTS)
            bias = llama_cpp_chart.WHOLE_CHARACTER_BIAS
        path, body = request_for(first_token_request(request, bias), self._kind, self._info)
        del body["stream_options"]
        body |= {"model": self._model_id, "stream": False, self._kind.length_field: 1}
        for count in counts:
            if request.prompt_input.chat is None:
                body["logprobs"] = count
            else:
                body |= {"logprobs": True, "top_logprobs": count}
            async with self._post(path, body) as response:
                await response.aread()
            if response.is_success:
                # Some servers add the sampled token, however unlikely it was.
                return sorted(_top_logprobs(response.json()), key=lambda pair: -pair[1])[:count]
            message = error_message(self._server, response.content)
            if "logprob" not in message.lower().replace(" ", ""):
                raise response_error(self._server, response)
        raise RemoteFailed(
            f"{self._server.name} refused to give log probabilities, which the chart needs. "
            f"It says: {message}."
        )


def _top_logprobs(answer: Json) -> list[tuple[str, float]]:
    """Returns the alternatives to the first token, in either of OpenAI's formats."""
    [choice, *_] = answer.get("choices") or [{}]
    logprobs = choice.get("logprobs") or {}
    if logprobs.get("content"):
        entries = logprobs["content"][0].get("top_logprobs") or []
    else:
        [by_text, *_] = logprobs.get("top_logprobs") or [{}]
        entries = [{"token": text, "logprob": value} for text, value in (by_text or {}).items()]
    return [
        (piece_of(entry) or _placeholder(entry), float(entry["logprob"]))
        for entry in entries
        if entry["logprob"] is not None
    ]


def _placeholder(entry: Json) -> str:
    """Returns a name for a token without text, as llama.cpp sends its special tokens."""
    return f"<{entry['id']}>" if "id" in entry else ""
