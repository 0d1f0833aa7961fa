"""Has a model score given tokens, in windows where they do not fit its context."""

import threading
from collections.abc import Iterator
from dataclasses import replace

from ..callbacks import Callback, Done, StreamEvent, TokenScores, TokenStream
from ..errors import BadInput, Cancelled
from ..jobs import POLL_SECONDS
from ..params import Sampling
from ..types import BackendRequest, ModelInfo, Scoring
from .models.handle import ModelHandle


def require_scorable(info: ModelInfo) -> None:
    if not info.has_token_ids:
        raise BadInput("A remote server gives no probabilities for the tokens of a text.")
    if info.is_encoder_decoder:
        raise BadInput("An encoder-decoder answers a text, and does not predict its tokens.")


def windows(length: int, first: int, context: int) -> Iterator[tuple[int, int, int]]:
    """Yields each window's start, first scored token and end.

    Every token from `first` on is scored once, after at least half a context of the text, or else
    after all that comes before it.
    """
    while first < length:
        end = min(max(context, first + context // 2), length)
        yield max(end - context, 0), first, end
        first = end


def score(
    model: ModelHandle,
    tokens: list[int],
    scoring: Scoring,
    cache_scope: str,
    cancelled: threading.Event,
) -> Iterator[TokenScores]:
    """Yields the scores of the tokens from `scoring.first` on, in order and in chunks."""
    # A model that expects a BOS token is lost without one, so it opens every window.
    bos = model.backend.encode("", add_special_tokens=True)[:1]
    if tokens[:1] != bos:
        bos = []
    for start, first, end in windows(len(tokens), scoring.first, model.info.context_length):
        request = BackendRequest(
            bos + tokens[start + len(bos) : end],
            Sampling(max_new_tokens=1, seed=0),
            cache_scope=cache_scope,
            scoring=replace(scoring, first=first - start),
        )
        stream = TokenStream()
        for event in follow(model, request, stream, stream.put, cancelled):
            if isinstance(event, TokenScores):
                yield event


def follow(
    model: ModelHandle,
    request: BackendRequest,
    stream: TokenStream,
    callback: Callback,
    cancelled: threading.Event,
) -> Iterator[StreamEvent]:
    """Runs a request whose `callback` fills `stream`, and yields its events until it is done."""
    with stream:
        stream.cancel = model.backend.generate(request, callback)
        while not cancelled.is_set():
            event = stream.get(POLL_SECONDS)
            if isinstance(event, Done):
                return
            if event:
                yield event
    raise Cancelled("Stopped.")
