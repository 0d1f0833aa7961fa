"""Activates the lorebook entries whose keys occur in the latest messages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import regex

from ...generation.budget import LOREBOOK_SHARE
from ...library.content.lorebooks import AFTER, Entry, Lorebook
from ...store.words import UNSPACED
from .regex_keys import RegexKeys

DEFAULT_SCAN_DEPTH = 2
# A letter of a script that puts spaces between its words.
SPACED_LETTER = rf"[\w--[{UNSPACED}]]"
# SillyTavern's `selectiveLogic`: whether an entry activates, given which secondary keys occur.
SELECTIVE_LOGIC: dict[str, Callable[[list[bool]], bool]] = {
    "0": any,
    "1": lambda found: not all(found),
    "2": lambda found: not any(found),
    "3": all,
}


@dataclass(frozen=True)
class ActivatedEntry:
    """A lorebook entry that is constant, or whose key was found."""

    book: str
    title: str
    text: str
    # The key that was found, or None for a constant entry.
    key: str | None
    is_after_character: bool
    tokens: int
    # False if the budget had no room for it.
    included: bool


@dataclass(frozen=True)
class LoreScanner:
    """Scans a chat for lorebook keys, and fits the activated entries into their budget."""

    # The chat's texts, oldest first.
    texts: Sequence[str]
    fill: Callable[[str], str]
    count_tokens: Callable[[str], int]
    context_length: int
    regex_keys: RegexKeys = field(default_factory=RegexKeys)

    def read(self, books: Sequence[Lorebook]) -> list[ActivatedEntry]:
        """Returns the activated entries, in the order in which they go into the prompt.

        A text that several books share, such as a book and its copy, goes in once.
        """
        share = int(self.context_length * LOREBOOK_SHARE)
        activated: list[tuple[float, ActivatedEntry]] = []
        left_for_all = 2 * share
        for book in books:
            left_for_book = book.token_budget or share
            from_earlier_books = {result.text for _, result in activated if result.included}
            matches = sorted(self._matches(book), key=lambda match: _budget_order(match[0]))
            for entry, key in matches:
                text = self.fill(entry.content).strip()
                if text in from_earlier_books:
                    continue
                tokens = self.count_tokens(text)
                included = tokens <= min(left_for_book, left_for_all)
                if included:
                    left_for_book -= tokens
                    left_for_all -= tokens
                is_after = entry.position == AFTER
                result = ActivatedEntry(
                    book.name, entry.title, text, key, is_after, tokens, included
                )
                activated.append((entry.insertion_order, result))
        return [result for _, result in sorted(activated, key=lambda pair: pair[0])]

    def _matches(self, book: Lorebook) -> Iterator[tuple[Entry, str | None]]:
        """Yields a book's activated entries, each with the key that was found.

        With recursive scanning, each pass also searches the entries that earlier passes activated.
        """
        waiting = [entry for entry in book.entries if entry.enabled and entry.content.strip()]
        lore: list[str] = []
        while True:
            lore_count = len(lore)
            unmatched = []
            for entry in waiting:
                scanned_lore = [] if _is_set(entry, "exclude_recursion") else lore[:lore_count]
                key = None if entry.constant else self._matching_key(entry, book, scanned_lore)
                if not (entry.constant or key):
                    unmatched.append(entry)
                    continue
                yield entry, key
                if book.recursive_scanning and not _is_set(entry, "prevent_recursion"):
                    lore.append(self.fill(entry.content))
            if len(lore) == lore_count:
                return
            waiting = unmatched

    def _matching_key(self, entry: Entry, book: Lorebook, lore: list[str]) -> str | None:
        """Returns the first of an entry's keys that occurs, if its secondary keys allow it."""
        depth = _scan_depth(entry, book)
        recent = self.texts[-depth:] if depth else []
        text = "\n".join([*recent, *lore])

        def is_found(key: str) -> bool:
            key = self.fill(key).strip()
            found = self.regex_keys.occurs(key, text, entry.title)
            return _plain_key_occurs(key, text, entry) if found is None else found

        key = next(filter(is_found, entry.keys), None)
        if key and entry.selective and entry.secondary_keys:
            decide = SELECTIVE_LOGIC.get(str(entry.extensions.get("selectiveLogic")), any)
            return key if decide(list(map(is_found, entry.secondary_keys))) else None
        return key


def _scan_depth(entry: Entry, book: Lorebook) -> int:
    """Returns how many of the latest messages are searched for an entry's keys."""
    for depth in (str(entry.extensions.get("scan_depth")), str(book.scan_depth)):
        if depth.isdecimal():
            return int(depth)
    return DEFAULT_SCAN_DEPTH


def _budget_order(entry: Entry) -> tuple[Any, ...]:
    """Returns the sort key for spending the budget. Entries that sort last are left out first."""
    return not entry.constant, -(entry.priority or 0), -entry.insertion_order


def _is_set(entry: Entry, option: str) -> bool:
    return str(entry.extensions.get(option)).lower() == "true"


def _plain_key_occurs(key: str, text: str, entry: Entry) -> bool:
    is_case_sensitive = entry.case_sensitive or _is_set(entry, "case_sensitive")
    # A book can have thousands of keys, and most are not there at all.
    if not key or key.casefold() not in text.casefold():
        return False
    pattern = _compile_key(key, is_case_sensitive, _is_set(entry, "match_whole_words"))
    return pattern.search(text) is not None


@lru_cache(maxsize=4096)
def _compile_key(key: str, is_case_sensitive: bool, whole_word: bool) -> regex.Pattern[str]:
    """Compiles a key, which must start a word: "elf" is found in "elfin", but not in "shelf"."""
    inside_word = f"(?<={SPACED_LETTER})(?={SPACED_LETTER})"
    plain = f"(?!{inside_word}){regex.escape(key)}"
    if whole_word:
        plain += f"(?!{inside_word})"
    return regex.compile(plain, regex.V1 | (0 if is_case_sensitive else regex.IGNORECASE))
