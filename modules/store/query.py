"""Parses a search, and finds its terms in a text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from .words import words

TERM = regex.compile(r'["“”]([^"“”]*)["“”]|([^\s"“”]+)')
MAX_TERMS = 16
# How much of the text around a match an excerpt shows.
CHARACTERS_BEFORE = 24
CHARACTERS_AFTER = 90

# Folded words that must follow each other. The last one need only start a word.
Term = tuple[str, ...]
Span = tuple[int, int]


def parse_terms(text: str) -> list[Term]:
    """Splits a search into terms. Quotes make a phrase one term."""
    pieces = (quoted or bare for quoted, bare in TERM.findall(text))
    terms = (tuple(word for word, *_ in words(piece)) for piece in pieces)
    return [term for term in dict.fromkeys(terms) if term][:MAX_TERMS]


def match_expression(term: Term) -> str:
    """Returns a term in the syntax of FTS5's MATCH."""
    return f'"{" ".join(term)}"*'


def spans(text: str, terms: Sequence[Term]) -> Iterator[Span]:
    """Yields the start and end of each match in the text, in the order of their ends."""
    seen: list[tuple[str, int]] = []
    for word, start, end in words(text):
        seen.append((word, start))
        for *leading, last in terms:
            before = seen[-len(leading) - 1 : -1]
            if word.startswith(last) and [earlier for earlier, _ in before] == leading:
                phrase_start = before[0][1] if before else start
                yield phrase_start, end
                break


@dataclass(frozen=True)
class Excerpt:
    """A match, with the text around it."""

    before: str
    match: str
    after: str


def excerpt(text: str, span: Span) -> Excerpt:
    start, end = span
    before = text[max(start - CHARACTERS_BEFORE, 0) : start]
    after = text[end : end + CHARACTERS_AFTER]
    if start > CHARACTERS_BEFORE:
        before = "…" + before.split(" ", 1)[-1]
    return Excerpt(*(regex.sub(r"\s+", " ", piece) for piece in (before, text[start:end], after)))
