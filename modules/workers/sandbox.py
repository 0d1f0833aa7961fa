"""Runs functions on input that we do not control, in worker processes that can be killed."""

import atexit
import contextlib
import queue
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from ..callbacks import OnProgress
from ..errors import Cancelled
from ..jobs import POLL_SECONDS
from .client import PACKAGE, WorkerClient, WorkerExited, WorkerLimits
from .sandbox_messages import Call, Outcome, import_modules

WORKER_MODULE = f"{PACKAGE}.workers.sandbox_worker"
START_LIMITS = WorkerLimits(seconds=120)
# Most calls are over much sooner than a worker starts, so a call waits this long for a busy one.
REUSE_SECONDS = 0.2
MAX_IDLE_BYTES = 300 * 10**6

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_sandboxes: "weakref.WeakSet[Sandbox]" = weakref.WeakSet()


class Sandbox:
    """A pool of workers with one set of limits. They start when needed, and end with this process.

    It bounds time and memory. It does not keep a function from the files or the network.
    """

    def __init__(
        self, limits: WorkerLimits, max_workers: int = 4, preload: Sequence[str] = ()
    ) -> None:
        """A worker imports the modules in `preload` at its start, which no limit counts."""
        self._limits = limits
        self._preload = preload
        self._free_places = threading.Semaphore(max_workers)
        self._idle: queue.LifoQueue[WorkerClient] = queue.LifoQueue()
        self._busy: set[WorkerClient] = set()
        _sandboxes.add(self)

    def call(
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Returns what a module-level function returns in a worker, or raises what it raises.

        Raises WorkerExited at a limit. It blocks, so it must not be called on the event loop.
        """
        return self.call_within(self._limits, partial(function, *args, **kwargs))

    def call_within(self, limits: WorkerLimits, function: Callable[[], Result]) -> Result:
        """Is like `call`, with other limits than the usual ones."""
        return cast(Result, self._run(Call(function, limits.seconds), limits))

    def call_with_progress(
        self,
        function: Callable[[OnProgress], Result],
        on_progress: OnProgress,
        cancelled: threading.Event,
    ) -> Result:
        """Is like `call`, for a function that reports progress. Raises Cancelled on a cancel."""
        call = Call(function, self._limits.seconds, reports_progress=True)
        return cast(Result, self._run(call, self._limits, on_progress, cancelled))

    def warm_up(self) -> None:
        """Starts a worker in the background, so that the first call need not wait for one."""

        def start() -> None:
            with contextlib.suppress(WorkerExited):  # the first call will report it
                self.call(import_modules, ())

        threading.Thread(target=start, daemon=True).start()

    def close(self) -> None:
        """Ends the workers, and so the running calls. A later call starts another."""
        for worker in list(self._busy):
            worker.kill("was cut off, because Inglenook is stopping")
        with contextlib.suppress(queue.Empty):
            while True:
                self._idle.get_nowait().close()

    def _run(
        self,
        call: Call,
        limits: WorkerLimits,
        on_progress: OnProgress | None = None,
        cancelled: threading.Event | None = None,
    ) -> Any:
        while not self._free_places.acquire(timeout=POLL_SECONDS):
            if cancelled and cancelled.is_set():
                raise Cancelled("The work was cancelled.")
        try:
            outcome = self._run_on_a_worker(call, limits, on_progress, cancelled)
        finally:
            self._free_places.release()
        if outcome.error:
            raise outcome.error
        return outcome.result

    def _run_on_a_worker(
        self,
        call: Call,
        limits: WorkerLimits,
        on_progress: OnProgress | None,
        cancelled: threading.Event | None,
    ) -> Outcome:
        idle_worker = self._take_idle_worker()
        worker = idle_worker or WorkerClient(WORKER_MODULE, Path(tempfile.gettempdir()))
        self._busy.add(worker)
        is_reusable = False
        try:
            if not idle_worker:
                worker.limits = START_LIMITS
                start = Call(partial(import_modules, self._preload), START_LIMITS.seconds)
                worker.request(start, cancelled=cancelled)
            worker.limits = limits
            outcome: Outcome = worker.request(call, on_progress, cancelled)
            # Memory that this call has left in use would count against the next one.
            is_reusable = outcome.resident_bytes < min(limits.memory_bytes / 2, MAX_IDLE_BYTES)
            return outcome
        finally:
            self._busy.discard(worker)
            if is_reusable:
                self._idle.put(worker)
            else:
                worker.close()

    def _take_idle_worker(self) -> WorkerClient | None:
        while True:
            try:
                worker = self._idle.get(timeout=REUSE_SECONDS if self._busy else 0)
            except queue.Empty:
                return None
            if worker.alive:
                return worker
            worker.close()


@atexit.register
def close_sandboxes() -> None:
    """Ends every sandbox's workers. A busy one might not notice that this process has ended."""
    for sandbox in list(_sandboxes):
        sandbox.close()
