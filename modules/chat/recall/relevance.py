"""Decides what to search a chat's old messages for, and which results bear on it.

The numbers here were chosen with `benchmarks/long_chat.py`.
"""

from collections.abc import Mapping

from ...backends.embedding_models import API_MODEL, SEARCH_MODELS
from ...documents.index import Hit
from .excerpts import Excerpt, OldMessages
from .small_talk import content_words, is_question, is_small_talk

# In characters. A shorter question, such as "And why?", may follow up the one before it.
SHORT_QUESTION = 30
# How many passages are taken from the search, and how many of them may be recalled. Most messages
# of a story resemble some old ones, so a message that asks nothing gets few.
CANDIDATES = 100
MAX_FOR_QUESTION = 30
MAX_FOR_STATEMENT = 4
# An answer mostly follows the words that name its subject, and says only "it" or "he". So a passage
# gains a part of the score of one shortly before it, or of the next.
WEIGHTS_BY_DISTANCE = {1: 0.5, 2: 0.35, 3: 0.25, -1: 0.3}
# A passage is left out if it scores less than this share of the best.
MIN_SHARE = 0.25
# A passage bears on a message from this cosine. By other models, it must share a word with it.
MIN_SIMILARITIES: dict[tuple[str, ...], float] = {SEARCH_MODELS: 0.68, (API_MODEL,): 0.33}
# Words that start with the same letters, this many, count as forms of one word.
STEM_LENGTH = 5


def queries_for(message: str, message_before: str = "") -> list[str]:
    """Returns what to search for, which is nothing for small talk."""
    queries = [message]
    if len(message) < SHORT_QUESTION and is_question(message) and is_question(message_before):
        queries.append(f"{message_before}\n{message}")
    return [query for query in queries if not is_small_talk(query)]


def best_excerpts(
    hits: Mapping[Excerpt, Hit], old: OldMessages, query: str, models: tuple[str, ...]
) -> list[Excerpt]:
    """Returns the passages to recall, best first. A search finds some even if none is relevant."""
    stems = _stems(query)
    min_similarity = MIN_SIMILARITIES.get(models)
    bearing = {each for each, hit in hits.items() if _bears_on(stems, hit, min_similarity)}
    if not bearing:
        return []
    # Without a vector, a passage may have been found by a word like "the" alone.
    found = {
        each: hit for each, hit in hits.items() if each in bearing or hit.similarity is not None
    }
    scores = _scores(found, old)
    candidates = sorted(scores, key=lambda each: -scores[each])
    min_score = MIN_SHARE * scores[candidates[0]]
    count = MAX_FOR_QUESTION if is_question(query) else MAX_FOR_STATEMENT
    return [each for each in candidates[:count] if scores[each] >= min_score]


def _bears_on(stems: set[str], hit: Hit, min_similarity: float | None) -> bool:
    if min_similarity and hit.similarity is not None:
        return hit.similarity >= min_similarity
    return bool(stems & _stems(hit.passage.text))


def _scores(hits: Mapping[Excerpt, Hit], old: OldMessages) -> dict[Excerpt, float]:
    """Returns the scores of the hits and of the passages near them, each with its best gain."""
    gains: dict[Excerpt, float] = {}
    for excerpt, hit in hits.items():
        for distance, weight in WEIGHTS_BY_DISTANCE.items():
            near = old.at_distance(excerpt, distance)
            # Keywords alone are too weak a reason to recall a passage that lacks them.
            if near and (near in hits or hit.similarity is not None):
                gains[near] = max(gains.get(near, 0), weight * hit.score)
    scores = {excerpt: hit.score for excerpt, hit in hits.items()}
    return {each: scores.get(each, 0) + gains.get(each, 0) for each in scores | gains}


def _stems(text: str) -> set[str]:
    return {word[:STEM_LENGTH] for word in content_words(text)}
