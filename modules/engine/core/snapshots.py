"""Chooses where to take snapshots of a cache whose layers forget their past."""

from collections.abc import Iterable

from ..runners.base import Cache

# A follow-up departs from the last prompt within this many tokens of its end, because templates
# write a finished turn's header differently. A snapshot must also save more tokens than this.
SNAPSHOT_MARGIN = 16


def snapshot_lengths(prompt_length: int, cached_length: int, shared_length: int) -> list[int]:
    """Returns the lengths, in order, that later prompts are likely to start from.

    The prefill starts at `cached_length`, although some cached prompt had the same first
    `shared_length` tokens.
    """
    if cached_length >= prompt_length:  # a pre-empted reply has been past them before
        return []
    near_end = max(prompt_length - SNAPSHOT_MARGIN, cached_length)
    if cached_length + SNAPSHOT_MARGIN < shared_length < near_end:
        return [shared_length, near_end]
    return [near_end] if near_end else []


class SnapshotPlan:
    """The lengths at which one cache's prefill has yet to stop for a snapshot."""

    def __init__(self, lengths: Iterable[int] = (), is_provisional: bool = False) -> None:
        self.lengths = list(lengths)
        self._is_provisional = is_provisional

    def chunk_end(self, wanted_end: int) -> int:
        """Returns where a prefill chunk ends, if it is not to pass the next snapshot."""
        return min(wanted_end, self.lengths[0]) if self.lengths else wanted_end

    def take_if_due(self, cache: Cache) -> None:
        if self.lengths and self.lengths[0] == len(cache.tokens):
            cache.snapshot(self._is_provisional)
            del self.lengths[0]
