"""Finds the places where a model differs most from the reference."""

import math

import numpy as np

from .corpus import Corpus
from .records import Disagreement, Excerpt
from .scored_tokens import ScoredTokens

PLACES_PER_MODEL = 5
GIVEN_CHARACTERS = 200


def find_disagreements(
    corpus: Corpus, reference: ScoredTokens, other: ScoredTokens
) -> list[Disagreement]:
    """Ranks segments by their largest KL divergence, or else by the difference in their loss."""
    count = len(corpus.segments)
    extra_loss = np.bincount(other.segments, other.loss, count)
    extra_loss -= np.bincount(reference.segments, reference.loss, count)
    sizes = np.abs(extra_loss)
    if other.divergences is not None:
        sizes = np.zeros(count)
        np.maximum.at(sizes, other.segments, other.divergences)
    shared = np.intersect1d(reference.segments, other.segments)
    largest = shared[np.argsort(-sizes[shared], kind="stable")[:PLACES_PER_MODEL]]
    return [
        Disagreement(
            reference=_excerpt(corpus, reference, segment, other.divergences),
            other=_excerpt(corpus, other, segment, other.divergences),
            divergence=None if other.divergences is None else float(sizes[segment]),
            extra_bits=float(extra_loss[segment]) / math.log(2),
        )
        for segment in largest
        if sizes[segment] > 0
    ]


def _excerpt(
    corpus: Corpus, scored: ScoredTokens, segment: int, divergences: np.ndarray | None
) -> Excerpt:
    indices = np.flatnonzero(scored.segments == segment)
    tokens = tuple(map(scored.with_alternatives, indices.tolist()))
    given = corpus.text_before(segment)
    shown = "".join(token.text for token in tokens)
    if corpus.segments[segment].endswith(shown):  # a text's first token may be unscored
        given += corpus.segments[segment].removesuffix(shown)
    if len(given) > GIVEN_CHARACTERS:
        given = f"…{given[-GIVEN_CHARACTERS:]}"
    sizes = scored.loss if divergences is None else divergences
    selected = int(sizes[indices].argmax())
    return Excerpt(model=scored.model, given=given, tokens=tokens, selected=selected)
