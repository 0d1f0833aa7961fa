"""Lends the model to background work while it is idle, and takes it back for anything else."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...callbacks import Callback, Cancel, Done, Event, Failed
from ...errors import Cancelled
from ...types import BackendRequest
from .handle import ModelHandle
from .slot import ResidentModel

# The model counts as idle after this long. Requests often come in runs, as those of an agent do.
IDLE_SECONDS = 2.0
POLL_SECONDS = 0.25


class BackgroundLease:
    """The use of an idle model, until it is pre-empted. It does not keep the model loaded."""

    def __init__(self, model: ModelHandle) -> None:
        self.model = model
        self.is_preempted = False
        self._cancel_request: Cancel = lambda: None

    def cancel_when_preempted(self, cancel: Cancel) -> None:
        self._cancel_request = cancel
        if self.is_preempted:
            cancel()

    def preempt(self) -> None:
        self.is_preempted = True
        self._cancel_request()


class BackgroundQueue:
    """Gives out one background lease at a time, in the order of asking."""

    def __init__(
        self,
        changed: threading.Condition,
        ready_model: Callable[[], ResidentModel | None],
        handle_of: Callable[[ResidentModel], ModelHandle],
    ) -> None:
        """`changed` is the manager's lock. `ready_model` returns None while a load is running."""
        self.idle_seconds = IDLE_SECONDS
        self._changed = changed
        self._ready_model = ready_model
        self._handle_of = handle_of
        self._waiting: deque[object] = deque()
        self._lease: BackgroundLease | None = None
        self._reading_ahead: set[object] = set()

    @property
    def is_leased(self) -> bool:
        return self._lease is not None

    @contextmanager
    def lease(
        self, cancelled: threading.Event, must_wait: Callable[[], bool] = lambda: False
    ) -> Iterator[BackgroundLease]:
        """Waits until a model is loaded and idle. It never loads or wakes one."""
        with self._changed:
            model = self._wait_for_turn(cancelled, must_wait)
            lease = self._lease = BackgroundLease(self._handle_of(model))
        try:
            yield lease
        finally:
            with self._changed:
                self._lease = None
                self._changed.notify_all()

    def preempt(self) -> None:
        """Cancels the background request that is running, without waiting for it."""
        with self._changed:
            if self._lease:
                self._lease.preempt()

    def give_way_to(self, request: BackendRequest, callback: Callback) -> Callback:
        """Makes way for a foreground request. Returns the callback to give the backend."""
        # Such a chart is never worth a request to a remote server. Others have made way already.
        if request.distribution_mode != "if quick":
            self.preempt()
        if not request.reads_ahead:
            return callback
        # A request that reads ahead holds no lease, so it is noted here.
        reading = object()
        self._reading_ahead.add(reading)

        def on_event(event: Event) -> None:
            if isinstance(event, Done | Failed):
                # Without the lock, which an idle unload holds while it waits for this event.
                self._reading_ahead.discard(reading)
            callback(event)

        return on_event

    def _wait_for_turn(
        self, cancelled: threading.Event, must_wait: Callable[[], bool]
    ) -> ResidentModel:
        place = object()
        self._waiting.append(place)
        try:
            while not cancelled.is_set():
                model = self._ready_model()
                if model and self._waiting[0] is place and self._is_idle(model) and not must_wait():
                    return model
                self._changed.wait(POLL_SECONDS)
            raise Cancelled("Stopped.")
        finally:
            self._waiting.remove(place)

    def _is_idle(self, model: ResidentModel) -> bool:
        if self._lease or model.replies or self._reading_ahead:
            return False
        return time.monotonic() - model.used_at >= self.idle_seconds
