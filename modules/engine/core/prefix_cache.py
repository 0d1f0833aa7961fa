"""Keeps the KV caches of finished replies, so that a later prompt prefills only what is new."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..runners.base import Cache

MAX_ENTRIES = 64
# An entry that would lose more tokens than this is copied, not trimmed in place, because it
# probably belongs to another chat.
EXPENDABLE_TOKENS = 16
# An entry that has to give up memory loses a quarter of its tokens, and at least this many.
MIN_EVICTED_TOKENS = 64


@dataclass(eq=False)
class _Entry:
    """An idle cache, with the memory that it held when it was stored."""

    scope: str
    cache: Cache
    memory: dict[int, int]
    is_background: bool = False


class PrefixCache:
    """A pool of idle KV caches, which evicts the least recently used when it is over budget.

    A cache is either in here or with one sequence, never both.
    """

    def __init__(self, new_cache: Callable[[], Cache], budget_bytes: int) -> None:
        self._new_cache = new_cache
        self._budget_bytes = budget_bytes
        self._entries: list[_Entry] = []  # least recently used first

    def cached_length(self, scope: str, prompt: list[int]) -> int:
        """Returns how many of the prompt's tokens the cache from `take` would hold."""
        return self._longest_match(scope, prompt)[1]

    def shared_length(self, scope: str, prompt: list[int]) -> int:
        """Returns the most first tokens that the prompt shares with an entry, restorable or not."""
        entries = [entry for entry in self._entries if entry.scope == scope]
        lengths = [common_prefix_length(entry.cache.tokens, prompt) for entry in entries]
        return max(lengths, default=0)

    def take(self, scope: str, prompt: list[int]) -> Cache:
        """Returns a cache that holds as much of the prompt as possible, short of its last token."""
        best, length = self._longest_match(scope, prompt)
        if best is None:
            return self._new_cache()
        index = self._entries.index(best)
        del self._entries[index]
        if len(best.cache.tokens) - length > EXPENDABLE_TOKENS:
            # Sharing a short prefix, such as a system prompt, does not count as a recent use.
            was_used = 2 * length >= len(best.cache.tokens) and not best.is_background
            self._entries.insert(len(self._entries) if was_used else index, best)
            return best.cache.copy(length)
        best.cache.trim(length)
        return best.cache

    def put(self, scope: str, cache: Cache, is_background: bool = False) -> None:
        """Stores a cache if it can be reused, and evicts old ones to stay within the budget.

        The latest cache of background work is kept beside the budget, so that it evicts no chat's.
        It is the first to shrink.
        """
        if not cache.tokens or cache.restorable_length(len(cache.tokens)) < len(cache.tokens):
            return
        if self.cached_length(scope, [*cache.tokens, 0]) == len(cache.tokens):
            return  # it is a prefix of another entry, which storing it might evict
        entry = _Entry(scope, cache, cache.memory(), is_background)
        if is_background:
            self._entries = [entry, *self._budgeted]
            return
        self._entries.append(entry)
        # The newest entry stays whatever its size, since it fitted in memory a moment ago.
        while len(self._budgeted) > 1 and self._is_over_budget():
            self._entries.remove(self._budgeted[0])

    def memories(self) -> list[dict[int, int]]:
        """Returns each entry's memory, by block."""
        return [entry.memory for entry in self._entries]

    def shrink(self) -> None:
        """Cuts the end off the least recently used entry, or evicts it if nothing would be left.

        A few pages are often all that is needed, and a long chat takes minutes to read again.
        """
        entry = self._entries.pop(0)
        length = len(entry.cache.tokens)
        wanted = length - max(length // 4, MIN_EVICTED_TOKENS)
        kept = entry.cache.restorable_length(wanted) if wanted > 0 else 0
        if kept:
            entry.cache.trim(kept)
            self._entries.insert(0, replace(entry, memory=entry.cache.memory()))

    def clear(self) -> None:
        self._entries.clear()

    def _longest_match(self, scope: str, prompt: list[int]) -> tuple[_Entry | None, int]:
        """Returns the entry with the longest reusable prefix of the prompt, and that length."""
        best = None
        length = 0
        for entry in self._entries:
            if entry.scope == scope:
                # The last token must be run again, because the reply starts from its logits.
                shared = min(common_prefix_length(entry.cache.tokens, prompt), len(prompt) - 1)
                reusable = entry.cache.restorable_length(shared)
                if reusable > 0 and reusable >= length:
                    best = entry
                    length = reusable
        return best, length

    @property
    def _budgeted(self) -> list[_Entry]:
        return [entry for entry in self._entries if not entry.is_background]

    def _is_over_budget(self) -> bool:
        # A block that several caches share is counted once.
        blocks = {key: size for entry in self._budgeted for key, size in entry.memory.items()}
        return sum(blocks.values()) > self._budget_bytes or len(self._budgeted) > MAX_ENTRIES


def common_prefix_length(first: list[int], second: list[int]) -> int:
    for index, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return index
    return min(len(first), len(second))
