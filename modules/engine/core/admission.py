"""Decides which sequences run and which wait, by their number and by their caches' memory.

Nothing starves: a sequence that waits for memory is not overtaken, a pre-empted one goes to the
front of the queue, and the oldest running one is never pre-empted.
"""

from collections.abc import Iterator

from ..runners.base import Cache, Runner
from .cache_manager import CacheManager
from .disk.disk_cache import DiskCache
from .sequence import PREFILL_STAGE, Sequence
from .snapshots import snapshot_lengths
from .speculative_decoding import MAX_DRAFT

MEMORY_STAGE = "Waiting for other replies to free some memory"


class Admission:
    """The waiting and the running sequences, each oldest first. Only a running one has a cache."""

    def __init__(
        self, runner: Runner, caches: CacheManager, parallel: int, disk: DiskCache | None
    ) -> None:
        self.waiting: list[Sequence] = []
        self.running: list[Sequence] = []
        # Those that read ahead, while other work has the model. The newest goes on first.
        self.paused: list[Sequence] = []
        self._disk = disk
        self._runner = runner
        self._caches = caches
        self._parallel = parallel
        # A waiting sequence that does not fit. It is not tried again until another has left.
        self._refused: Sequence | None = None

    def candidates(self) -> Iterator[Sequence]:
        """Yields the waiting sequences that the caller may try to start, one after another."""
        for sequence in list(self.waiting):
            if len(self.running) >= self._parallel or sequence is self._refused:
                return
            yield sequence
            if sequence is self._refused:
                return

    def try_start(self, sequence: Sequence) -> bool:
        """Gives a waiting sequence a cache and makes it run. Returns False if it must wait."""
        scope = sequence.request.cache_scope
        self._restore_from_disk(sequence)
        shared_length = 0
        if self._runner.needs_snapshots:
            shared_length = self._caches.prefix_cache.shared_length(scope, sequence.tokens)
        cache = self._cache_for(sequence)
        if cache is None:
            return False
        if not self._caches.reserve(cache, _next_length(sequence), force=not self.running):
            self._caches.release(scope, cache)
            self._refused = sequence
            return False
        self.waiting.remove(sequence)
        self.running.append(sequence)
        snapshots = []
        if self._runner.needs_snapshots:
            prompt_length = len(sequence.request.prompt)
            snapshots = snapshot_lengths(prompt_length, len(cache.tokens), shared_length)
        sequence.start(cache, snapshots)
        return True

    def make_room(self) -> list[Sequence]:
        """Reserves memory for the next step. Returns the sequences that were pre-empted for it."""
        preempted = []
        index = 0
        while index < len(self.running):
            sequence = self.running[index]
            is_alone = len(self.running) == 1
            if self._caches.reserve(sequence.cache, _next_length(sequence), force=is_alone):
                index += 1
                continue
            youngest = self.running[-1]
            self.remove(youngest, keep_cache=True)
            self.waiting.insert(0, youngest)
            self._refused = youngest
            preempted.append(youngest)
        return preempted

    def pause_reading_ahead(self) -> None:
        """Gives the model to a request that has just come, with all that was read so far."""
        for sequence in self.running + self.waiting:
            if sequence.request.reads_ahead:
                self.remove(sequence, keep_cache=True)
                self.paused.append(sequence)

    def resume_reading_ahead(self) -> None:
        if self.paused and not (self.running or self.waiting):
            self.waiting.append(self.paused.pop())

    def remove(self, sequence: Sequence, keep_cache: bool) -> None:
        """Takes a sequence out, if it is here. Its cache may go to the prefix cache."""
        self._refused = None
        if sequence in self.waiting:
            self.waiting.remove(sequence)
        elif sequence in self.paused:
            self.paused.remove(sequence)
        elif sequence in self.running:
            if keep_cache:
                request = sequence.request
                self._caches.release(request.cache_scope, sequence.cache, request.is_background)
            else:
                self._caches.discard(sequence.cache)
            self.running.remove(sequence)
            sequence.drop_cache()

    def report_waiting(self) -> None:
        """Tells each waiting sequence what it waits for."""
        has_place = len(self.running) < self._parallel
        is_behind_refused = False
        for position, sequence in enumerate(self.waiting, start=1):
            if sequence is self._refused:
                is_behind_refused = True
                sequence.report_waiting(MEMORY_STAGE)
            elif is_behind_refused or not has_place:
                sequence.report_waiting(f"Number {position} in the queue")
            else:  # it can only be waiting for another's prefill of its prompt
                sequence.report_waiting(PREFILL_STAGE)

    def _restore_from_disk(self, sequence: Sequence) -> None:
        """Brings a chat's saved cache into the prefix cache, if that spares the model some work."""
        request = sequence.request
        if not self._disk or self._running_with_same_prompt(sequence):
            return
        cached_length = self._caches.prefix_cache.cached_length(request.cache_scope, request.prompt)
        cache = self._disk.restore(request, cached_length, self._caches.make_room)
        if cache:
            self._caches.release(request.cache_scope, cache)

    def _cache_for(self, sequence: Sequence) -> Cache | None:
        """Returns the cache that a sequence starts from, or None if it must wait.

        Requests with the same prompt prefill it once: the later ones wait for the first to finish
        its prefill, and then copy its cache.
        """
        request = sequence.request
        prefix_cache = self._caches.prefix_cache
        if sequence.is_scoring_prompt:
            unscored = sequence.tokens[: sequence.first_unscored]
            return prefix_cache.take(request.cache_scope, unscored)
        cached_length = prefix_cache.cached_length(request.cache_scope, sequence.tokens)
        other = self._running_with_same_prompt(sequence)
        if other:
            shared_length = len(request.prompt) - 1
            if len(other.cache.tokens) < shared_length:
                return None
            reusable = other.cache.restorable_length(shared_length)
            # A pre-empted sequence's own cache may be longer.
            if reusable and reusable >= cached_length:
                return other.cache.copy(reusable)
        if cached_length < sequence.images_end:
            return self._runner.new_cache()
        return prefix_cache.take(request.cache_scope, sequence.tokens)

    def _running_with_same_prompt(self, sequence: Sequence) -> Sequence | None:
        request = sequence.request
        for other in self.running:
            is_same_scope = other.request.cache_scope == request.cache_scope
            if is_same_scope and other.request.prompt == request.prompt:
                return other
        return None


def _next_length(sequence: Sequence) -> int:
    """Returns the most tokens that a sequence's cache can hold before another is sampled."""
    return len(sequence.tokens) + MAX_DRAFT
