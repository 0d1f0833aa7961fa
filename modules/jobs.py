"""Background jobs. Loads, downloads, indexing, replies and comparisons are all built on `Job`."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Self, TypeVar

from .callbacks import Progress
from .errors import Cancelled, InglenookError, summarise

log = logging.getLogger(__name__)

Result = TypeVar("Result")

POLL_SECONDS = 0.05


class Job:
    """Work that runs on its own thread, reports progress, can be cancelled, and always ends.

    A subclass implements `run`. Any thread may read `progress` and `error`, or call `cancel`.
    """

    def __init__(self, progress: Progress | None = None) -> None:
        # It is None while there is nothing to report, and once the job has ended.
        self.progress = progress
        self.error: InglenookError | None = None
        self.cancelled = threading.Event()
        # It resolves last of all, and raises `error` if there is one.
        self.future: Future[None] = Future()

    def run(self) -> None:
        """Does the work. Whatever it raises becomes `error`."""
        raise NotImplementedError

    def finish(self) -> None:
        """Runs after `run`, however that ended, and before anyone who waits is woken."""

    def explain(self, error: BaseException) -> InglenookError:
        """Turns an exception from `run` into the error that the user sees."""
        if isinstance(error, InglenookError):
            return error
        return InglenookError(f"Something went wrong: {summarise(error)}. Try again.")

    def start(self, on_finish: Callable[[Self], None] | None = None) -> None:
        """Starts the thread. `on_finish` runs after `finish`, and lets an owner drop the job."""
        # Otherwise a waiter could cancel the future, and take the outcome from the others.
        self.future.set_running_or_notify_cancel()
        name = type(self).__name__
        threading.Thread(target=self._main, args=[on_finish], name=name, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self.future.running()

    @property
    def has_ended(self) -> bool:
        return self.future.done()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the end, and returns whether it came in time."""
        return bool(wait([self.future], timeout).done)

    def report(self, progress: Progress) -> None:
        self.progress = progress

    def cancel(self) -> None:
        """Asks the job to stop. It may take a moment to notice."""
        self.cancelled.set()

    def raise_if_cancelled(self, message: str) -> None:
        if self.cancelled.is_set():
            raise Cancelled(message)

    def _main(self, on_finish: Callable[[Self], None] | None) -> None:
        self._record_error(self.run)
        self._record_error(self.finish)
        try:
            if on_finish:
                on_finish(self)
        finally:
            self.progress = None
            if self.error:
                self.future.set_exception(self.error)
            else:
                self.future.set_result(None)

    def _record_error(self, step: Callable[[], None]) -> None:
        try:
            step()
        except BaseException as error:
            if not isinstance(error, InglenookError):
                log.exception("%s failed", type(self).__name__)
            if self.error is None:
                self.error = self.explain(error)
                # A failed job may be kept for long, and these hold on to all that it worked with.
                self.error.__traceback__ = None
                self.error.__context__ = None
                self.error.__cause__ = None


def duration(seconds: float) -> str:
    """Returns a time left in words, such as "40 s" or "1 h 5 min"."""
    if seconds < 60:
        return f"{math.ceil(seconds)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def wait_unless_cancelled(
    future: Future[Any], cancelled: threading.Event, timeout: float = math.inf
) -> bool:
    """Waits for a future. Returns False if `cancelled` is set, or the time runs out, first."""
    deadline = time.monotonic() + timeout
    while not wait([future], POLL_SECONDS).done:
        if cancelled.is_set() or time.monotonic() > deadline:
            return False
    return True


def call_in_thread(function: Callable[[], Result]) -> Future[Result]:
    """Runs a call that cannot be interrupted. Unlike an executor, this never delays the exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
