"""Scores a prompt's own tokens on llama.cpp, whose server tells only of tokens that it samples.

So each token takes a request of its own, in which a bias makes the server sample it. The server
reports probabilities from before the bias, and its cache makes each request one decode step.
"""

import codecs
import math
from collections.abc import Callable

import httpx
import numpy as np

from ...callbacks import (
    SHOWN_ALTERNATIVES,
    Callback,
    Done,
    PromptLogprobs,
    SampledToken,
    TokenProb,
    TokenScores,
    Usage,
)
from ...errors import GenerationFailed
from ...types import BackendRequest, Json, Scoring
from ..chart import piece_of
from .chart import LIFT, TOP_TOKENS
from .completion_stream import INCOMPLETE_CHARACTER, server_error

# The server's probabilities are 32-bit floats, so anything less likely is zero to it.
MIN_LOGPROB = math.log(np.finfo(np.float32).smallest_subnormal)


class PromptScorer:
    """Scores one request's prompt. A call after ContextFull goes on from the last token."""

    _client: httpx.AsyncClient

    def __init__(
        self,
        connect: Callable[[], httpx.AsyncClient],
        request: BackendRequest,
        callback: Callback,
        vocabulary_size: int,
    ) -> None:
        self._connect = connect
        self._prompt = request.prompt
        self._callback = callback
        self._vocabulary_size = vocabulary_size
        self._scoring = request.scoring or Scoring(1, request.top_logprobs or 0)
        self._named_count = SHOWN_ALTERNATIVES if request.scoring else self._scoring.top_count
        self._next_position = self._scoring.first
        self._has_begun = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._texts: dict[int, str] = {}
        self._plain_token: int | None = None

    async def report_scores(self) -> Done:
        async with self._connect() as self._client:
            await self._score_rest(self._callback)
        return Done("stop", Usage(len(self._prompt), 0, 0))

    async def report_logprobs(self) -> None:
        async with self._connect() as self._client:
            if not self._has_begun:
                first = SampledToken(await self._text_of(self._prompt[0]), ())
                self._callback(PromptLogprobs((first,)))
                self._has_begun = True
            await self._score_rest(lambda scores: self._callback(_as_logprobs(scores)))

    async def _score_rest(self, report: Callable[[TokenScores], None]) -> None:
        while self._next_position < len(self._prompt):
            report(await self._score(self._next_position))
            self._next_position += 1

    async def _score(self, position: int) -> TokenScores:
        token = self._prompt[position]
        own, top = await self._probabilities(position)
        top = top[: self._scoring.top_count]
        text = await self._text_of(token)
        if own["bytes"]:  # a special token has none
            text = self._decoder.decode(bytes(own["bytes"]))
        named = top[: self._named_count]
        pieces = {
            entry["id"]: piece_of(entry) or await self._text_of(entry["id"])
            for entry in (own, *named)
        }
        return TokenScores(
            [token],
            [text],
            np.array([max(own["logprob"], MIN_LOGPROB)]),
            np.array([[entry["id"] for entry in top]], np.int32),
            np.array([[max(entry["logprob"], MIN_LOGPROB) for entry in top]], np.float32),
            pieces,
        )

    async def _probabilities(self, position: int) -> tuple[Json, list[Json]]:
        """Returns the server's entry for the token at a position, and those of the likeliest."""
        token = self._prompt[position]
        forced = token
        count = max(self._scoring.top_count, 1)
        # The server says nothing of a sampled token that is part of a character. Such a token must
        # be found among the alternatives to another.
        if INCOMPLETE_CHARACTER in await self._text_of(token):
            if self._plain_token is None:
                self._plain_token = (await self._post("/tokenize", {"content": "a"}))["tokens"][-1]
            forced = self._plain_token
            count = max(count, TOP_TOKENS)
        for wanted in (count, self._vocabulary_size):
            sampled = await self._step(position, forced, wanted)
            for entry in (*sampled["top_logprobs"], sampled):
                if entry["id"] == token:
                    return entry, sampled["top_logprobs"]
        raise GenerationFailed(f"llama.cpp gave no probability for the token {token}.")

    async def _step(self, position: int, forced: int, count: int) -> Json:
        body = {
            "prompt": self._prompt[:position],
            "n_predict": 1,
            "n_probs": count,
            "logit_bias": [(forced, LIFT)],
            "samplers": ["top_k"],
            "top_k": 1,
            "cache_prompt": True,
            "response_fields": ["completion_probabilities"],
        }
        answers = (await self._post("/completion", body)).get("completion_probabilities")
        if not answers:
            raise GenerationFailed("llama.cpp gave no probabilities for a token. Try again.")
        if answers[0]["logprob"] is None:  # JSON has no NaN
            raise GenerationFailed("The model computes NaN. Its file may be damaged.")
        return dict(answers[0])

    async def _text_of(self, token: int) -> str:
        if token not in self._texts:
            self._texts[token] = (await self._post("/detokenize", {"tokens": [token]}))["content"]
        return self._texts[token]

    async def _post(self, path: str, body: Json) -> Json:
        answer: Json = (await self._client.post(path, json=body)).json()
        if "error" in answer:
            raise server_error(answer["error"])
        return answer


def _as_logprobs(scores: TokenScores) -> PromptLogprobs:
    """Converts the scores of a single token."""
    ids = [*scores.ids, *scores.top_ids[0].tolist()]
    logprobs = [*scores.logprobs, *scores.top_logprobs[0]]
    probs = tuple(
        TokenProb(token, scores.pieces[token], math.exp(logprob))
        for token, logprob in zip(ids, logprobs, strict=True)
    )
    return PromptLogprobs((SampledToken(scores.texts[0], probs),))
