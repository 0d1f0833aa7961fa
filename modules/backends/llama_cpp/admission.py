"""Decides when a request may go to llama.cpp, whose running replies share one context."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ...callbacks import Callback, Progress
from ...types import BackendRequest
from .prefill_cost import PrefillCost

# Few replies use their whole length, so one starts when its prompt and this much more fit.
EXPECTED_REPLY_TOKENS = 256


@dataclass(frozen=True, eq=False)
class Reservation:
    """A request's claim on the context."""

    request: BackendRequest
    # Whether the context must not fill up while it runs. Then it runs only beside replies that
    # leave room for it even at their whole length.
    is_guaranteed: bool = False


class Admission:
    """Queues the requests that do not fit yet. Use it on the backend's event loop."""

    def __init__(self, context_length: int, parallel: int, prefill_cost: PrefillCost) -> None:
        self._context_length = context_length
        self._parallel = parallel
        self._prefill_cost = prefill_cost
        self._running: list[Reservation] = []
        self._queue_lock = asyncio.Lock()
        self._reply_ended = asyncio.Event()

    def is_busy_for(self, reservation: Reservation) -> bool:
        """Returns whether a request would have to wait, or to prefill what another one holds."""
        is_queued = self._queue_lock.locked() or self._must_wait(reservation)
        return is_queued or bool(self._using_cache_of(reservation.request))

    @contextlib.asynccontextmanager
    async def reserve(self, reservation: Reservation, callback: Callback) -> AsyncIterator[None]:
        """Waits in the queue until a request can run, and holds its part of the context."""
        # A message is often sent while its draft is being charted. Started beside the chart, its
        # reply would have to prefill the whole chat again.
        while any(other.distribution_mode for other in self._using_cache_of(reservation.request)):
            await self._next_ending()
        if self._queue_lock.locked() or self._must_wait(reservation):
            callback(Progress("Waiting in the queue"))
        async with self._queue_lock:
            while self._must_wait(reservation):
                await self._next_ending()
            self._running.append(reservation)
        try:
            yield
        finally:
            self._running.remove(reservation)
            self._reply_ended.set()

    async def _next_ending(self) -> None:
        self._reply_ended.clear()
        await self._reply_ended.wait()

    def _must_wait(self, reservation: Reservation) -> bool:
        if not self._running:
            return False
        together = [*self._running, reservation]
        lengths = [each.request.sampling.max_new_tokens for each in together]
        if not any(each.is_guaranteed for each in together):
            lengths = [min(length, EXPECTED_REPLY_TOKENS) for length in lengths]
        needed = sum(len(each.request.prompt) for each in together) + sum(lengths)
        return len(together) > self._parallel or needed > self._context_length

    def _using_cache_of(self, request: BackendRequest) -> list[BackendRequest]:
        """Returns the running requests whose cache this one could use once they have ended."""
        running = [each.request for each in self._running]
        return [other for other in running if self._prefill_cost.overlap(other, request)]
