"""Each sampler is a small function from candidates to candidates; `CHAIN` gives their order."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import GenerationFailed
from ..params import Sampling
from .runner import Floats

# Dividing by less than this overflows fp32, and leaves only the best token anyway.
GREEDY_BELOW = 1e-5
DRAW_BLOCK = 512
# A million tokens this far below the best one weigh less than fp32 can add to it.
NEGLIGIBLE_GAP = 32


@dataclass(frozen=True)
class Candidates:
    """The tokens still in the running. Samplers that cut make the later ones cheap."""

    logits: Floats
    # Ascending. None stands for the whole vocabulary.
    ids: NDArray[np.intp] | None = None

    def where(self, keep: NDArray[np.bool_]) -> "Candidates":
        kept = np.flatnonzero(keep)
        return Candidates(self.logits[kept], kept if self.ids is None else self.ids[kept])

    def id_at(self, position: int) -> int:
        return position if self.ids is None else int(self.ids[position])

    def weights(self) -> Floats:
        """Proportional to the probabilities, with 1 for the best token."""
        weights: Floats = self.logits - self.logits.max()
        return np.exp(weights, out=weights)


Sampler = Callable[[Candidates, Sampling, list[int]], Candidates]


def repetition_penalty(tokens: Candidates, sampling: Sampling, history: list[int]) -> Candidates:
    penalty = sampling.repetition_penalty
    if penalty == 1:
        return tokens
    used = np.array(history, np.intp)
    if tokens.ids is not None:
        used = np.flatnonzero(np.isin(tokens.ids, used))
    used = used[used < len(tokens.logits)]  # an encoder's vocabulary can be the larger one
    logits = tokens.logits.copy()
    logits[used] = np.where(logits[used] > 0, logits[used] / penalty, logits[used] * penalty)
    return Candidates(logits, tokens.ids)


def temperature(tokens: Candidates, sampling: Sampling, _: list[int]) -> Candidates:
    if sampling.temperature == 1:
        return tokens
    if sampling.temperature < GREEDY_BELOW:
        best = tokens.id_at(int(tokens.logits.argmax()))
        return Candidates(np.zeros(1, np.float32), np.array([best]))
    return Candidates(tokens.logits / np.float32(sampling.temperature), tokens.ids)


def top_k(tokens: Candidates, sampling: Sampling, _: list[int]) -> Candidates:
    if not 0 < sampling.top_k < len(tokens.logits):
        return tokens
    lowest = np.partition(tokens.logits, -sampling.top_k)[-sampling.top_k]
    return tokens.where(tokens.logits >= lowest)


def top_p(tokens: Candidates, sampling: Sampling, _: list[int]) -> Candidates:
    if sampling.top_p == 1:
        return tokens
    matters = tokens.logits >= tokens.logits.max() - NEGLIGIBLE_GAP
    if np.count_nonzero(matters) < len(matters) / 4:
        tokens = tokens.where(matters)
    weights = tokens.weights()
    wanted = sampling.top_p * float(weights.sum())
    # The head nearly always holds enough, which saves sorting the whole vocabulary.
    for floor in (1e-3, 1e-5, 0):
        head = np.sort(weights[weights >= floor])[::-1]
        running_total = head.cumsum(dtype=np.float64)
        if running_total[-1] >= wanted:
            return tokens.where(weights >= head[running_total.searchsorted(wanted)])
    return tokens


def min_p(tokens: Candidates, sampling: Sampling, _: list[int]) -> Candidates:
    if sampling.min_p == 0:
        return tokens
    return tokens.where(tokens.logits >= tokens.logits.max() + np.float32(np.log(sampling.min_p)))


CHAIN: tuple[Sampler, ...] = (repetition_penalty, temperature, top_k, top_p, min_p)


def survivors(logits: Floats, sampling: Sampling, history: list[int]) -> Candidates:
    tokens = Candidates(logits)
    for sampler in CHAIN:
        tokens = sampler(tokens, sampling, history)
    return tokens


class TokenPicker:
    """One sequence's sampling state. It draws exactly one random number for each token."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._random = np.random.default_rng(sampling.seed)

    def pick(self, logits: Floats, history: list[int], banned: Collection[int] = ()) -> int:
        if banned:
            logits = logits.copy()
            logits[[token for token in banned if token < len(logits)]] = -np.inf
        if not np.isfinite(logits.max()):
            raise GenerationFailed(
                "The model produced NaN or infinite values. Start Inglenook with another dtype: "
                "--dtype bfloat16 or --dtype float32."
            )
        tokens = survivors(logits, self._sampling, history)
        return tokens.id_at(_position_at(tokens.weights(), self._random.random()))


def _position_at(weights: Floats, share: float) -> int:
    """Where the running total passes this share of the whole.

    A running total is slow, so it is taken over blocks first, and then within one of them.
    """
    position = 0
    for size in (DRAW_BLOCK, 1):
        sums = np.add.reduceat(weights, np.arange(0, len(weights), size))
        edges = np.concatenate([[0], sums.cumsum(dtype=np.float64)])
        point = min(share * edges[-1], np.nextafter(edges[-1], 0))
        index = int(edges.searchsorted(point, side="right")) - 1
        share = (point - edges[index]) / (edges[index + 1] - edges[index])
        position += index * size
        weights = weights[index * size : (index + 1) * size]
    return position
