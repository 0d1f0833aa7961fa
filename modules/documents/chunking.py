"""Splits a text into passages (chunks) for retrieval."""

import re
from collections.abc import Iterator

# In characters. The maximum is about 170 tokens of English, so an embedding covers one subject.
MAX_LENGTH = 700
MIN_LENGTH = 250
# Where to split, best first: after a paragraph, a sentence, a line or a word.
BREAKS = [
    re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?][\"')\]]*\s|[。！？]", r"\n", r"\s")
]


def _passage_end(text: str, earliest: int, latest: int) -> int:
    """Returns the last break of the best kind that gives a passage of an allowed length."""
    for pattern in BREAKS:
        matches = list(pattern.finditer(text, earliest, latest))
        if matches:
            return matches[-1].end()
    return latest


def passages(text: str, max_length: int = MAX_LENGTH, min_length: int = 0) -> Iterator[str]:
    """Yields a text's passages. They do not overlap, and joined they are the text again."""
    min_length = min_length or max_length * MIN_LENGTH // MAX_LENGTH
    start = 0
    while len(text) - start > max_length:
        end = _passage_end(text, start + min_length, start + max_length)
        yield text[start:end]
        start = end
    if text[start:]:
        yield text[start:]
