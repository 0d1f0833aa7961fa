"""Tells a model's worker that hangs from one that is slow, and kills the first kind."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..callbacks import Callback, Done, Event, Failed
from ..errors import GenerationFailed, ModelHung
from ..workers.client import FROZEN, Activity, WorkerClient

# All time is counted in polls, so that it stands still while this process is suspended too.
POLL_SECONDS = 3.0
# How long a worker may neither answer a probe nor run at all.
FROZEN_SECONDS = 9.0
# A worker whose step never ends still answers probes. One step can take minutes on a slow computer,
# so only a long silence shows that.
SILENT_SECONDS = 3600.0
SILENT_SECONDS_AFTER_CANCEL = 600.0


class Watchdog:
    """Watches a worker for as long as it lives."""

    def __init__(
        self,
        worker: WorkerClient,
        probe: Callable[[], Future[Any]],
        answers_cancels: bool = True,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """`probe` starts a call that the worker answers even in the middle of a step."""
        self._worker = worker
        self._probe = probe
        self._answers_cancels = answers_cancels
        self._sleep = sleep
        self._has_killed = False
        self._open_replies: set[object] = set()
        self._silent_for = 0.0
        self._silence_limit = SILENT_SECONDS
        threading.Thread(target=self._run, name="watchdog", daemon=True).start()

    def watch(self, callback: Callback) -> Callback:
        """Returns the callback for a reply that the worker now owes."""
        reply = object()
        self._open_replies.add(reply)

        def on_event(event: Event) -> None:
            if isinstance(event, Done | Failed):
                self._open_replies.discard(reply)
            is_cancelled = isinstance(event, Done) and event.reason == "cancelled"
            if self._answers_cancels or not is_cancelled:
                self._silent_for = 0
                self._silence_limit = SILENT_SECONDS
            callback(event)

        return on_event

    def note_cancel(self) -> None:
        if self._silence_limit != SILENT_SECONDS_AFTER_CANCEL:
            self._silent_for = 0
            self._silence_limit = SILENT_SECONDS_AFTER_CANCEL

    def error(self, message: str) -> GenerationFailed:
        """Returns the error for a call that the worker's end has left unanswered."""
        return ModelHung(message) if self._has_killed else GenerationFailed(message)

    def _run(self) -> None:
        probe = None
        activity: Activity | None = None
        frozen_for = 0.0
        while self._worker.alive:
            self._sleep(POLL_SECONDS)
            is_answered = probe is None or probe.done()
            if self._open_replies or not is_answered:
                self._silent_for += POLL_SECONDS
            else:
                self._silent_for = 0
            previous_activity = activity
            if is_answered:
                probe = self._probe()
                activity = None
            else:
                activity = self._worker.activity
            is_frozen = activity is not None and activity == previous_activity
            frozen_for = frozen_for + POLL_SECONDS if is_frozen else 0
            if frozen_for >= FROZEN_SECONDS or self._silent_for >= self._silence_limit:
                self._has_killed = True
                self._worker.kill(FROZEN)
