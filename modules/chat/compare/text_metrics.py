"""Metrics of a text that do not depend on the tokenizer."""

import regex

from ...store.words import UNSPACED, words

PHRASE_WORDS = 3
# In scripts without spaces, `words` yields characters, of which a word has about two.
UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
WORDS_PER_CHARACTER = 0.5


def word_count(text: str) -> float:
    return sum(_size(word) for word, _, _ in words(text))


def repetition(text: str) -> float:
    """Returns the share of a text's three-word phrases that repeat an earlier one."""
    phrases = _phrases(text)
    return 1 - len(set(phrases)) / len(phrases) if phrases else 0


def difference(one: str, other: str) -> float:
    """Returns the share of two texts' distinct phrases that the other text lacks: from 0 to 1."""
    first = set(_phrases(one))
    second = set(_phrases(other))
    total = len(first) + len(second)
    return len(first ^ second) / total if total else 0


def _size(word: str) -> float:
    return WORDS_PER_CHARACTER if UNSPACED_CHARACTER.match(word) else 1


def _phrases(text: str) -> list[tuple[str, ...]]:
    """Returns the three words that start at each word. A shorter text is one phrase."""
    all_words = [word for word, _, _ in words(text)]
    sizes = [_size(word) for word in all_words]
    phrases = []
    start = 0
    size = 0.0
    for end, added in enumerate(sizes, 1):
        size += added
        while size >= PHRASE_WORDS:
            phrases.append(tuple(all_words[start:end]))
            size -= sizes[start]
            start += 1
    if all_words and not phrases:
        return [tuple(all_words)]
    return phrases
