"""Runs functions on input that we do not control, in worker processes that can be killed."""

import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

from .worker_client import PACKAGE, WorkerClient, WorkerLimits

WORKER_MODULE = f"{PACKAGE}.backends.sandbox_worker"

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Sandbox:
    """A pool of workers with one set of limits. They start when needed, and end with this process.

    It bounds time and memory. It does not keep a function from the files or the network.
    """

    def __init__(self, limits: WorkerLimits, max_workers: int = 4) -> None:
        self._limits = limits
        self._free_places = threading.Semaphore(max_workers)
        self._idle: list[WorkerClient] = []
        self._lock = threading.Lock()

    def call(
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Returns what a module-level function returns in a worker, or raises what it raises.

        Raises WorkerExited at a limit. It blocks, so it must not be called on the event loop.
        """
        with self._free_places:
            worker = self._take_worker()
            result, error = worker.request((partial(function, *args, **kwargs), self._limits))
            with self._lock:
                self._idle.append(worker)
        if error:
            raise error
        return cast(Result, result)

    def close(self) -> None:
        """Ends the idle workers. A later call starts another."""
        with self._lock:
            workers, self._idle = self._idle, []
        for worker in workers:
            worker.close()

    def _take_worker(self) -> WorkerClient:
        with self._lock:
            while self._idle:
                worker = self._idle.pop()
                if worker.alive:
                    return worker
                worker.close()
        return WorkerClient(WORKER_MODULE, Path(tempfile.gettempdir()), self._limits)
