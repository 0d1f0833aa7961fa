"""What is kept of each token that one model has scored."""

import math

import numpy as np

from ...callbacks import SHOWN_ALTERNATIVES, SampledToken, TokenProb, TokenScores
from ...errors import GenerationFailed

# A token that a model rules out would make every figure infinite.
MAX_LOSS = 700


class ScoredTokens:
    """The scored tokens of all passages, in order. It fills up as the scores come."""

    def __init__(self, model: str, ids: list[int]) -> None:
        self.model = model
        self.ids = ids
        self.texts: list[str] = []
        self.loss = np.zeros(len(ids))
        self.segments = np.zeros(len(ids), int)
        self.top_ids = np.zeros((len(ids), SHOWN_ALTERNATIVES), np.int32)
        # From the reference, if that has the same tokens.
        self.divergences: np.ndarray | None = None
        self._top_logprobs = np.zeros(self.top_ids.shape, np.float32)
        self._pieces: dict[int, str] = {}

    @property
    def count(self) -> int:
        """How many have been scored so far."""
        return len(self.texts)

    def add(self, scores: TokenScores) -> None:
        if np.isnan(scores.logprobs).any():
            raise GenerationFailed(
                "The model computes NaN. Its file may be damaged, or another precision may work."
            )
        rows = slice(self.count, self.count + len(scores.ids))
        self.loss[rows] = np.minimum(-scores.logprobs, MAX_LOSS)
        self.top_ids[rows] = scores.top_ids[:, :SHOWN_ALTERNATIVES]
        self._top_logprobs[rows] = scores.top_logprobs[:, :SHOWN_ALTERNATIVES]
        self._pieces |= scores.pieces
        self.texts += scores.texts

    def with_alternatives(self, index: int) -> SampledToken:
        logprobs = {self.ids[index]: -self.loss[index]}
        logprobs |= zip(self.top_ids[index].tolist(), self._top_logprobs[index], strict=True)
        probs = tuple(
            TokenProb(token, self._pieces[token], float(f"{math.exp(logprob):.3g}"))
            for token, logprob in logprobs.items()
        )
        return SampledToken(self.texts[index], probs)
