"""Holds the current model: lends it to replies, switches it, and revives it after a crash."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import psutil

from ..backends.base import Backend
from ..boundary import ModelInfo
from ..callbacks import OnProgress, Progress
from ..errors import BrokenModel, Busy, Cancelled, InglenookError, NoModel, summarise
from ..library.models import ModelLibrary, check_model

log = logging.getLogger(__name__)

Launcher = Callable[[Path, OnProgress, threading.Event], Backend]

# RAM that loading may take: 16-bit weights widened beside their file, and a new process.
LOAD_FACTOR, LOAD_OVERHEAD_BYTES = 3, 2**30
POLL_SECONDS = 0.1
# Replies that may wait behind those that are being written.
QUEUE_LENGTH = 32


@dataclass(eq=False)
class _Loaded:
    name: str
    backend: Backend
    replies: int = 0


@dataclass(eq=False)
class _Load:
    name: str
    is_choice: bool = True
    progress: Progress = field(default_factory=lambda: Progress("Checking the files"))
    cancelled: threading.Event = field(default_factory=threading.Event)
    outcome: Future[None] = field(default_factory=Future)

    def report(self, progress: Progress) -> None:
        self.progress = progress


@dataclass(frozen=True)
class Lease:
    """The model stays loaded, even after a switch, until `release` is called."""

    name: str
    backend: Backend
    release: Callable[[], None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


@dataclass(frozen=True)
class ModelStatus:
    name: str | None = None
    info: ModelInfo | None = None
    alive: bool = False
    loading: str | None = None
    progress: Progress | None = None
    # Why the last load failed.
    error: InglenookError | None = None

    @property
    def ready(self) -> bool:
        return self.alive and not self.loading


class ModelManager:
    def __init__(
        self,
        library: ModelLibrary,
        launch: Launcher,
        parallel: int,
        on_loaded: Callable[[str], None],
    ) -> None:
        self._capacity = parallel + QUEUE_LENGTH
        self._waiting_for_load = 0
        self._library = library
        self._launch = launch
        self._on_loaded = on_loaded
        self._changed = threading.Condition()
        self._one_launch_at_a_time = threading.Lock()
        self._current: _Loaded | None = None
        self._retiring: list[_Loaded] = []
        self._load: _Load | None = None
        self._error: InglenookError | None = None
        self._closed = False

    def status(self) -> ModelStatus:
        with self._changed:
            current, load = self._current, self._load
            return ModelStatus(
                name=current.name if current else None,
                info=current.backend.info if current else None,
                alive=bool(current and current.backend.alive),
                loading=load.name if load else None,
                progress=load.progress if load else None,
                error=self._error,
            )

    def switch(self, name: str, is_choice: bool = True) -> Future[None]:
        """Load a model in the background. A later one cancels an earlier one.

        Only a choice is remembered for the next start.
        """
        with self._changed:
            if self._load and self._load.name == name:
                return self._load.outcome
            self._error = None
            return self._begin(name, is_choice).outcome

    def cancel_load(self) -> None:
        with self._changed:
            if self._load:
                self._load.cancelled.set()
                self._load = None
                self._changed.notify_all()

    def dismiss_error(self) -> None:
        self._error = None

    def lease(self, cancelled: threading.Event | None = None) -> Lease:
        """Borrow the model, waiting for one that is loading."""
        with self._changed:
            lent = self._current.replies if self._current else 0
            if lent + self._waiting_for_load >= self._capacity:
                raise Busy(
                    f"{self._capacity} replies are being written or waiting. Try again soon."
                )
            self._waiting_for_load += 1
            try:
                return self._lend(self._wait_for_model(cancelled or threading.Event()))
            finally:
                self._waiting_for_load -= 1

    def _wait_for_model(self, cancelled: threading.Event) -> _Loaded:
        awaited, revived = None, False
        while not cancelled.is_set():
            current = self._current
            if self._load:
                awaited = self._load
                self._changed.wait(POLL_SECONDS)
            elif current and current.backend.alive:
                return current
            elif current and not revived and not self._closed:
                revived = True
                self._begin(current.name)
            elif awaited and awaited.cancelled.is_set():
                raise Cancelled("Loading the model was cancelled. Retry to go on with it.")
            else:
                raise NoModel(str(self._error or "No model is loaded. Choose one first."))
        raise Cancelled("Stopped.")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.cancel_load()
        with self._one_launch_at_a_time:
            for loaded in filter(None, (self._current, *self._retiring)):
                loaded.backend.close()

    def _lend(self, loaded: _Loaded) -> Lease:
        loaded.replies += 1

        def release() -> None:
            with self._changed:
                loaded.replies -= 1
                self._changed.notify_all()

        return Lease(loaded.name, loaded.backend, release)

    def _begin(self, name: str, is_choice: bool = True) -> _Load:
        self.cancel_load()
        self._load = load = _Load(name, is_choice)
        threading.Thread(target=self._run, args=[load], name="model-load", daemon=True).start()
        return load

    def _run(self, load: _Load) -> None:
        error: InglenookError | None = None
        try:
            self._replace_current(load)
        except BrokenModel as cause:
            error = BrokenModel(f"{load.name} cannot be loaded: {cause}")
        except InglenookError as cause:
            error = cause
        except Exception as cause:
            log.exception("Loading %s failed", load.name)
            error = BrokenModel(f"{load.name} cannot be loaded: {summarise(cause)}.")
        with self._changed:
            if self._load is load:
                self._load = None
                if error:
                    log.error("%s", error)
                    self._error = error
                    self._restore_after(load)
            self._changed.notify_all()
        if error:
            load.outcome.set_exception(error)
        else:
            load.outcome.set_result(None)

    def _restore_after(self, failed: _Load) -> None:
        """Bring back a model that had to make way for one that then failed."""
        current = self._current
        if current and not current.backend.alive and current.name != failed.name:
            self._begin(current.name)

    def _replace_current(self, load: _Load) -> None:
        status = self.status()
        if status.name == load.name and status.alive:
            with self._one_launch_at_a_time:
                if self.status().alive:
                    return
        path = self._library.fetch(load.name, load.report, load.cancelled)
        size = check_model(path)
        with self._one_launch_at_a_time:
            previous = self._current
            if previous and not _fits_beside(previous.backend, size):
                load.report(Progress("Waiting for replies to finish"))
                self._wait_until(lambda: not previous.replies or load.cancelled.is_set())
                _check_wanted(load)
                previous.backend.close()
            _check_wanted(load)
            backend = self._launch(path, load.report, load.cancelled)
            with self._changed:
                if wanted := not load.cancelled.is_set():
                    self._current = _Loaded(load.name, backend)
            if not wanted:
                backend.close()
                raise Cancelled("Loading was cancelled.")
            if previous:
                self._retiring.append(previous)
                threading.Thread(target=self._retire, args=[previous], daemon=True).start()
        log.info(
            "%s is ready: %s, through %s.", load.name, backend.info.placement, backend.info.method
        )
        for note in backend.info.notes:
            log.warning("%s", note)
        if load.is_choice:
            self._on_loaded(load.name)

    def _retire(self, loaded: _Loaded) -> None:
        self._wait_until(lambda: not loaded.replies)
        loaded.backend.close()
        self._retiring.remove(loaded)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(condition)


def _check_wanted(load: _Load) -> None:
    if load.cancelled.is_set():
        raise Cancelled("Loading was cancelled.")


def _fits_beside(backend: Backend, weight_bytes: int) -> bool:
    """On a GPU nothing does: the old model's memory would push the new one into offloading."""
    needed = LOAD_FACTOR * weight_bytes + LOAD_OVERHEAD_BYTES
    return backend.info.placement.device == "cpu" and psutil.virtual_memory().available > needed
