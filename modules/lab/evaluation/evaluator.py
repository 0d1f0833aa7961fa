"""Scores one model after another on a corpus. The first that can be scored is the reference."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...callbacks import SHOWN_ALTERNATIVES
from ...chat.prompt.builder import PromptBuilder
from ...errors import BadInput, Cancelled, GenerationFailed
from ...generation.models.handle import ModelHandle
from ...generation.scoring import require_scorable, score
from ...types import Scoring
from .corpus import Corpus
from .disagreements import find_disagreements
from .distributions import TOP_TOKENS, ReferenceDistributions
from .records import Disagreement, ModelResult
from .scored_tokens import ScoredTokens
from .tokenising import TokenisedPassage, tokenise

OTHER_TOKENS = (
    "Its tokens are not the reference's, so it has no KL divergence, and its perplexity is on "
    "another scale. Compare bits per byte."
)


class Evaluator:
    """Holds what is needed of the reference, so that only one model is loaded at a time."""

    def __init__(
        self,
        corpus: Corpus,
        builder: PromptBuilder,
        cache_scope: str,
        cancelled: threading.Event,
        scratch: Path | None,
    ) -> None:
        """`scratch` is a folder for the reference's distributions, or None for a single model."""
        self.disagreements: list[Disagreement] = []
        self._corpus = corpus
        self._builder = builder
        self._cache_scope = cache_scope
        self._cancelled = cancelled
        self._reference: ScoredTokens | None = None
        self._distributions = ReferenceDistributions(scratch) if scratch else None

    def evaluate(self, model: ModelHandle, on_progress: Callable[[float], None]) -> ModelResult:
        """Returns a model's scores. `on_progress` gets the fraction of its tokens that are done."""
        require_scorable(model.info)
        passages = self._tokenise(model)
        scored = ScoredTokens(model.name, [token for each in passages for token in each.scored])
        if not scored.ids:
            raise BadInput("The text is a single token, and nothing predicts the first. Add more.")
        reference = self._reference
        if reference and self._distributions and reference.ids == scored.ids:
            scored.divergences = np.zeros(len(scored.ids))
        for index, passage in enumerate(passages):
            start = scored.count
            self._score(model, passage, scored, on_progress)
            rows = slice(start, scored.count)
            scored.segments[rows] = self._corpus.segments_of(index, scored.texts[rows])

        notes = []
        context = model.info.context_length
        if any(len(passage.tokens) > context for passage in passages):
            notes.append(f"It was scored in windows of {context:,} tokens, which is its context.")
        if reference is None:
            self._reference = scored
        else:
            self.disagreements += find_disagreements(self._corpus, reference, scored)
            if scored.divergences is None:
                notes.append(OTHER_TOKENS)
        return ModelResult(model=model.name, notes=tuple(notes), **self._sums_by_block(scored))

    def close(self) -> None:
        if self._distributions:
            self._distributions.close()

    def _tokenise(self, model: ModelHandle) -> list[TokenisedPassage]:
        passages = []
        for passage in self._corpus.passages:
            if self._cancelled.is_set():
                raise Cancelled("Stopped.")
            passages.append(tokenise(passage, model, self._builder))
        return passages

    def _score(
        self,
        model: ModelHandle,
        passage: TokenisedPassage,
        scored: ScoredTokens,
        on_progress: Callable[[float], None],
    ) -> None:
        distributions = self._distributions
        if self._reference and scored.divergences is None:
            distributions = None
        scoring = Scoring(passage.first, TOP_TOKENS if distributions else SHOWN_ALTERNATIVES)
        expected = scored.count + len(passage.scored)
        for scores in score(model, passage.tokens, scoring, self._cache_scope, self._cancelled):
            start = scored.count
            scored.add(scores)
            if distributions and scored.divergences is not None:
                scored.divergences[start : scored.count] = distributions.divergences(start, scores)
            elif distributions:
                distributions.write(start, scores)
            on_progress(scored.count / len(scored.ids))
        if scored.count != expected:
            raise GenerationFailed("The model has not scored every token. Try again.")

    def _sums_by_block(self, scored: ScoredTokens) -> dict[str, Any]:
        blocks = self._corpus.block_of_segment[scored.segments]
        values = {"tokens": np.ones(len(blocks)), "loss": scored.loss}
        if self._reference and scored.divergences is not None:
            values["divergence"] = scored.divergences
            values["agreements"] = scored.top_ids[:, 0] == self._reference.top_ids[:, 0]
        count = len(self._corpus.block_bytes)
        return {name: np.bincount(blocks, each, count).tolist() for name, each in values.items()}
