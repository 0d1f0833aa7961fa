"""Keeps one runner's caches, running and idle together, within a limit of memory."""

import math
from collections import Counter

from ..runners.base import Cache, Runner
from .prefix_cache import PrefixCache

# Room is reserved in multiples of this many tokens, so that memory is seldom counted.
RESERVATION_TOKENS = 64


class CacheManager:
    """Reserves room for the running caches to grow, and gives what is left to the idle ones."""

    def __init__(self, runner: Runner, budget_bytes: int, limit_bytes: int | None) -> None:
        """`budget_bytes` is for the idle caches, and `limit_bytes` for all of them."""
        self.prefix_cache = PrefixCache(runner.new_cache, budget_bytes)
        self._runner = runner
        is_limited = limit_bytes is not None and runner.cache_bytes(RESERVATION_TOKENS) > 0
        self._limit_bytes = limit_bytes if is_limited else None
        # Each running cache by its id, with the length that it has room to reach.
        self._reservations: dict[int, tuple[Cache, int]] = {}

    def reserve(self, cache: Cache, length: int, force: bool = False) -> bool:
        """Makes room for a running cache to reach `length` tokens, by evicting idle caches.

        If it would not fit beside the other running ones, this changes nothing and returns False,
        unless `force` is set.
        """
        if self._limit_bytes is None:
            return True
        key = id(cache)
        if key in self._reservations and length <= self._reservations[key][1]:
            return True
        length = math.ceil(length / RESERVATION_TOKENS) * RESERVATION_TOKENS
        reservations = {**self._reservations, key: (cache, length)}
        if not force and self._peak_bytes(list(reservations.values()), []) > self._limit_bytes:
            return False
        self._reservations = reservations
        self._evict_to_limit()
        return True

    def make_room(self, length: int) -> bool:
        """Evicts idle caches until a new one of this length fits. Returns False if it cannot."""
        placeholder = self._runner.new_cache()
        has_room = self.reserve(placeholder, length)
        self.discard(placeholder)
        return has_room

    def release(self, scope: str, cache: Cache, is_background: bool = False) -> None:
        """Ends a cache's reservation, and keeps it as an idle cache as far as there is room."""
        self.discard(cache)
        self.prefix_cache.put(scope, cache, is_background)
        self._evict_to_limit()

    def discard(self, cache: Cache) -> None:
        """Ends the reservation of a cache that must not be used again."""
        self._reservations.pop(id(cache), None)

    def clear(self) -> None:
        self._reservations.clear()
        self.prefix_cache.clear()

    def _evict_to_limit(self) -> None:
        if self._limit_bytes is None:
            return
        running = list(self._reservations.values())
        idle = self.prefix_cache.memories()
        while idle and self._peak_bytes(running, idle) > self._limit_bytes:
            self.prefix_cache.shrink()
            idle = self.prefix_cache.memories()

    def _peak_bytes(self, running: list[tuple[Cache, int]], idle: list[dict[int, int]]) -> int:
        """Returns the memory that these caches will fill when the running ones have grown."""
        memories = [cache.memory() for cache, _ in running]
        blocks: dict[int, int] = {}
        holders: Counter[int] = Counter()
        for memory in memories + idle:
            blocks.update(memory)
            holders.update(memory.keys())
        total = sum(blocks.values())
        for (cache, length), memory in zip(running, memories, strict=True):
            total += max(self._runner.cache_bytes(length) - sum(memory.values()), 0)
            if self._runner.needs_snapshots:
                # A cache that forgets replaces old blocks with new ones. That frees nothing if
                # another cache holds the old ones too.
                shared = sum(size for key, size in memory.items() if holders[key] > 1)
                total += min(shared, self._runner.cache_bytes(length - len(cache.tokens)))
        return total
