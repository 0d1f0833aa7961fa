"""Ranks passages: by the scores of keyword search and semantic search, or by shared words."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ..store.documents import Key
from ..store.words import searchable

Scores = Mapping[Key, float]

# Beside meaning, keywords count only by how far they stand out beyond this, as a name or a code
# does. Otherwise common words would bury the answer to a paraphrased question.
KEYWORD_THRESHOLD = 3
KEYWORD_WEIGHT = 0.2
# What their ranks count where the embedding model does not know the language.
FOREIGN_KEYWORD_WEIGHT = 2
# How many passages each search contributes to reciprocal rank fusion.
RRF_CANDIDATES = 30
# The constant k of reciprocal rank fusion. A smaller one trusts the top of each ranking more.
RRF_K = 10
# Words that are common in English, and rare in other languages.
ENGLISH_WORDS = frozenset(
    {
        *("the", "and", "that", "this", "these", "with", "from", "about", "there", "not", "it"),
        *("you", "your", "they", "their", "our", "my", "she", "his", "if", "are", "is", "were"),
        *("be", "been", "have", "does", "did", "can", "could", "should", "would", "what", "which"),
        *("when", "where", "who", "why", "how"),
    }
)
# They make up about a sixth of English prose. Dutch, which shares "is", stays under this.
MIN_ENGLISH_SHARE = 0.04


def best_first(scores: Scores) -> list[Key]:
    return sorted(scores, key=lambda key: -scores[key])


def is_english(text: str) -> bool:
    """Returns whether a text is English prose. Code, tables and bare keywords are not."""
    words = searchable(text).split()
    return sum(word in ENGLISH_WORDS for word in words) > MIN_ENGLISH_SHARE * len(words)


def fuse_ranks(keywords: Scores, meaning: Scores, keyword_weight: int = 1) -> Scores:
    """Combines the two searches by their ranks alone (reciprocal rank fusion)."""
    fused: Counter[Key] = Counter()
    for scores, weight in ((keywords, keyword_weight), (meaning, 1)):
        ranking = best_first(scores)[:RRF_CANDIDATES]
        fused.update({key: weight * 10**6 // (RRF_K + rank) for rank, key in enumerate(ranking)})
    return fused


def fuse_scores(keywords: Scores, meaning: Scores) -> Scores:
    """Trusts meaning most. A score counts in standard deviations above that search's mean."""
    by_meaning = _standardised(list(meaning.values()))
    by_keywords = _standardised([keywords.get(key, 0) for key in meaning])
    bonuses = KEYWORD_WEIGHT * np.maximum(by_keywords - KEYWORD_THRESHOLD, 0)
    return dict(zip(meaning, (by_meaning + bonuses).tolist(), strict=True))


def closest(texts: Sequence[str], wanted: str) -> int:
    """Returns the index of the text that shares the most with `wanted`. Rare words count more."""
    wanted_words = set(searchable(wanted).split())
    shared = [wanted_words & set(searchable(text).split()) for text in texts]
    frequency = Counter(word for found in shared for word in found)
    scores = [
        math.fsum(math.log((len(shared) + 1) / frequency[word]) for word in found)
        for found in shared
    ]
    return scores.index(max(scores))


def _standardised(scores: list[float]) -> np.ndarray:
    values = np.array(scores)
    return np.asarray((values - values.mean()) / (values.std() or 1))
