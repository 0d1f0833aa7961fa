"""Decides what to search a chat's old messages for, and which results bear on it.

The numbers here were chosen with `benchmarks/long_chat.py`.
"""

from collections.abc import Mapping

from ...documents.index import Hit
from .excerpts import Excerpt, OldMessages
from .small_talk import content_words, is_question, is_small_talk

# In characters. A shorter question, such as "And why?", may follow up the one before it.
SHORT_QUESTION = 30
# How many passages are taken from the search, and how many of them may be recalled. Most messages
# of a story resemble some old ones, so a message that asks nothing gets few.
CANDIDATES = 100
MAX_FOR_QUESTION = 16
MAX_FOR_STATEMENT = 4
# An answer often lies beside the words that name its subject, so a neighbour's score counts too.
NEIGHBOUR_WEIGHT = 0.4
RERANKER_WEIGHT = 0.04
# A passage is left out if it scores less than this share of the best.
MIN_SHARE = 0.35
# A passage bears on a message from this cosine by all-MiniLM-L6-v2, or this score by the reranker.
MIN_SIMILARITY = 0.33
MIN_RERANKER_SCORE = -5
# Words that start with the same letters, this many, count as forms of one word.
STEM_LENGTH = 5


def queries_for(message: str, message_before: str = "") -> list[str]:
    """Returns what to search for, which is nothing for small talk."""
    queries = [message]
    if len(message) < SHORT_QUESTION and is_question(message) and is_question(message_before):
        queries.append(f"{message_before}\n{message}")
    return [query for query in queries if not is_small_talk(query)]


def best_excerpts(
    hits: Mapping[Excerpt, Hit], old: OldMessages, query: str, knows_cosines: bool
) -> list[Excerpt]:
    """Returns the passages to recall, best first. A search finds some even if none is relevant.

    `knows_cosines` says whether the vectors are by the model that MIN_SIMILARITY is for.
    """
    stems = _stems(query)
    bearing = {each for each, hit in hits.items() if _bears_on(stems, hit, knows_cosines)}
    if not bearing:
        return []
    scores = _scores(hits, old)
    # Without a vector, a passage may have been found by a word like "the" alone.
    candidates = [each for each in hits if each in bearing or hits[each].similarity is not None]
    candidates.sort(key=lambda each: -scores[each])
    min_score = MIN_SHARE * scores[candidates[0]]
    count = MAX_FOR_QUESTION if is_question(query) else MAX_FOR_STATEMENT
    return [each for each in candidates[:count] if scores[each] >= min_score]


def _bears_on(stems: set[str], hit: Hit, knows_cosines: bool) -> bool:
    if hit.reranker_score is not None and hit.reranker_score >= MIN_RERANKER_SCORE:
        return True
    if knows_cosines and hit.similarity is not None:
        return hit.similarity >= MIN_SIMILARITY
    return bool(stems & _stems(hit.passage.text))


def _scores(hits: Mapping[Excerpt, Hit], old: OldMessages) -> dict[Excerpt, float]:
    """Adds to each passage's score some of its better neighbour's, and some of the reranker's."""
    reranked = [hit.reranker_score for hit in hits.values() if hit.reranker_score is not None]
    scores = {}
    for excerpt, hit in hits.items():
        neighbours = [hits[each].score for each in old.neighbours(excerpt) if each in hits]
        scores[excerpt] = hit.score + NEIGHBOUR_WEIGHT * max([0, *neighbours])
        if hit.reranker_score is not None:
            scores[excerpt] += RERANKER_WEIGHT * (hit.reranker_score - min(reranked))
    return scores


def _stems(text: str) -> set[str]:
    return {word[:STEM_LENGTH] for word in content_words(text)}
