"""Lends the current model to replies, switches it, and starts it again after a crash."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from ...backends.base import Launcher
from ...callbacks import Callback, Progress
from ...errors import Busy, Cancelled, InglenookError, NoModel
from ...types import BackendRequest, LoadOptions, ModelInfo
from ..hooks import Hooks
from ..usage_metrics import UsageMetrics
from .background import BackgroundQueue
from .handle import ModelHandle
from .load_job import LoadJob
from .loader_choice import LoaderChoice
from .plan import Plan, Planner
from .reply_timing import ReplyTimer, ReplyTiming
from .settings import LoadOverrides
from .slot import ModelSlot, ResidentModel

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
# How many replies may wait behind those that are being written.
QUEUE_LENGTH = 32


@dataclass(frozen=True)
class ModelStatus:
    """A snapshot of the loaded model, and of any load that is running or has failed."""

    name: str | None = None
    info: ModelInfo | None = None
    alive: bool = False
    # The name of the model that is loading.
    loading: str | None = None
    progress: Progress | None = None
    # Why the last load failed, and the name of its model.
    error: InglenookError | None = None
    failed: str | None = None
    # The options that the loaded model was asked to load with.
    options: LoadOptions | None = None
    # The loader that runs it, and why.
    loader: LoaderChoice | None = None
    # How many replies hold the model, and how many wait for it to load.
    replies: int = 0
    awaiting: int = 0
    # Whether any model has been ready since the start.
    has_loaded: bool = False

    @property
    def ready(self) -> bool:
        return self.alive and not self.loading


class ModelManager:
    """Owns the loaded model. Any thread may call it."""

    def __init__(
        self,
        planner: Planner,
        launch: Launcher,
        parallel: int,
        on_chosen: Callable[[str], None],
        on_timed: Callable[[Plan, ReplyTiming], None],
    ) -> None:
        """`on_chosen` is called once a model that the user chose has loaded.

        `on_timed` is called at the end of each reply whose speed could be timed.
        """
        self.usage = UsageMetrics()
        self.hooks = Hooks()
        self.slot = ModelSlot(planner.settings_store.flags("").get("llama_server"))
        self._changed = self.slot.changed
        self.background = BackgroundQueue(self._changed, self._ready_model, self._unleased_handle)
        self._planner = planner
        self._launch = launch
        self._on_chosen = on_chosen
        self._on_timed = on_timed
        self._timer = ReplyTimer()
        self._capacity = parallel + QUEUE_LENGTH
        self._waiting_for_load = 0
        self._load: LoadJob | None = None
        self._failed_load: LoadJob | None = None
        self._closed = False

    def status(self) -> ModelStatus:
        with self._changed:
            current = self.slot.current
            load = self._load
            failed = self._failed_load
            return ModelStatus(
                name=current.name if current else None,
                info=current.backend.info if current else None,
                alive=bool(current and current.backend.alive),
                loading=load.name if load else None,
                progress=load.progress if load else None,
                error=failed.error if failed else None,
                failed=failed.name if failed else None,
                options=current.plan.requested if current else None,
                loader=current.plan.loader if current else None,
                replies=current.replies if current else 0,
                awaiting=self._waiting_for_load,
                has_loaded=self.slot.has_loaded,
            )

    def is_busy(self) -> bool:
        """Returns whether a model is loading, or a reply or background work holds one."""
        with self._changed:
            is_replying = any(model.replies for model in self.slot.residents())
            return bool(self._load) or is_replying or self.background.is_leased

    def switch(
        self, name: str, is_choice: bool = True, changes: LoadOverrides | None = None
    ) -> Future[None]:
        """Loads a model in the background, and cancels an earlier load.

        With `is_choice`, the user chose it, so it is loaded again at the next start. `changes` are
        options for this load alone.
        """
        overrides = changes or {}
        with self._changed:
            if self._load and self._load.name == name and self._load.overrides == overrides:
                self._load.is_choice |= is_choice
                return self._load.future
            self._failed_load = None
            return self._start_load(name, overrides, is_choice).future

    def choose(self, name: str) -> None:
        """Makes a model the user's choice, and loads it unless it is ready."""
        status = self.status()
        if status.ready and status.name == name:
            self.dismiss_error()
            self._on_chosen(name)
        else:
            self.switch(name)

    def ensure_loaded(self, name: str) -> Future[None] | None:
        """Starts or joins a model's load. Returns None if it is loaded, whatever its options."""
        with self._changed:
            if self._load and self._load.name == name:
                return self._load.future
            if not self._load and self.slot.current and self.slot.current.name == name:
                return None
            return self.switch(name, is_choice=False)

    def unload(self, only: str | None = None) -> None:
        """Unloads every model, or only the named one. Its running replies end with that reason."""
        with self._changed:
            if self._load and only in (None, self._load.name):
                self.cancel_load()
            unloading = [model for model in self.slot.residents() if only in (None, model.name)]
            if self.slot.current in unloading:
                self.background.preempt()
                self.slot.current = None
                self._failed_load = None
        for model in unloading:
            model.backend.close()

    def unload_when_idle(self, seconds: float) -> None:
        """Frees an idle model's memory, until the manager closes. A message loads it again."""
        with self._changed:
            while not self._closed:
                current = self.slot.current
                if current and _is_idle(current, seconds):
                    log.info("%s is idle, so its memory is given back.", current.name)
                    self.background.preempt()
                    current.backend.close()
                self._changed.wait(min(seconds, 1))

    def wake(self) -> None:
        """Starts loading the current model again, if it was unloaded for being idle or crashed."""
        with self._changed:
            current = self.slot.current
            if current and not (current.backend.alive or self._load or self._closed):
                self._restart(current)

    def cancel_load(self) -> None:
        with self._changed:
            if self._load:
                self._load.cancel()
                self._load = None
                self._changed.notify_all()

    def dismiss_error(self, only: str | None = None) -> None:
        """Forgets why the last load failed, or only if that was of the named model."""
        with self._changed:
            if self._failed_load and only in (None, self._failed_load.name):
                self._failed_load = None

    def require_model(self) -> None:
        """Raises NoModel unless one is loaded or loading."""
        status = self.status()
        if not status.name and not status.loading:
            raise NoModel("Choose a model first, from the list at the top.")

    def require_capacity(self, replies: int) -> None:
        """Raises Busy if there is no place in the queue behind this many replies."""
        if replies >= self._capacity:
            raise Busy(f"{self._capacity} replies are being written or waiting. Try again soon.")

    def lease(self, cancelled: threading.Event | None = None) -> ModelHandle:
        """Borrows the current model, after waiting for one that is loading."""
        with self._changed:
            leased = self.slot.current.replies if self.slot.current else 0
            self.require_capacity(leased + self._waiting_for_load)
            self._waiting_for_load += 1
            try:
                model = self._wait_for_model(cancelled or threading.Event())
            finally:
                self._waiting_for_load -= 1
            model.replies += 1
            # A remote request costs money, so it goes on while a lease only counts tokens.
            if model.backend.info.uses_local_memory:
                self.background.preempt()
        release = partial(self._release, model)
        backend = model.backend
        watch = partial(self._watch_foreground, model)
        return ModelHandle(
            model.name, backend, backend.info, release, self.hooks, self.usage, watch
        )

    def peek(self) -> ModelHandle | None:
        """Returns the ready model, for counting tokens. That neither wakes it nor counts as use."""
        with self._changed:
            model = self._ready_model()
            return self._unleased_handle(model) if model else None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.background.preempt()
            self.cancel_load()
        with self.slot.launch_lock:
            for model in self.slot.residents():
                model.backend.close()

    def _ready_model(self) -> ResidentModel | None:
        current = self.slot.current
        is_ready = current and current.backend.alive and not (self._load or self._closed)
        return current if is_ready else None

    def _unleased_handle(self, model: ResidentModel) -> ModelHandle:
        """Returns a handle that does not keep the model loaded, and runs no extension's hooks."""
        backend = model.backend
        # Its timings are not stored, but the timer must know that a reply shared the model.
        timed = partial(self._timer.watch, lambda timing: None)
        return ModelHandle(
            model.name, backend, backend.info, lambda: None, Hooks(), self.usage, timed
        )

    def _watch_foreground(
        self, model: ResidentModel, request: BackendRequest, callback: Callback
    ) -> Callback:
        callback = self.background.give_way_to(request, callback)
        return self._timer.watch(partial(self._on_timed, model.plan), request, callback)

    def _wait_for_model(self, cancelled: threading.Event) -> ResidentModel:
        awaited_load = None
        has_restarted = False
        while not cancelled.is_set():
            current = self.slot.current
            if self._load:
                awaited_load = self._load
                self._changed.wait(POLL_SECONDS)
            elif current and current.backend.alive:
                return current
            elif current and not has_restarted and not self._closed:
                has_restarted = True
                self._restart(current)
            elif awaited_load and awaited_load.cancelled.is_set():
                raise Cancelled("Loading the model was cancelled. Retry to go on with it.")
            else:
                raise NoModel(str(self.status().error or "No model is loaded. Choose one first."))
        raise Cancelled("Stopped.")

    def _release(self, model: ResidentModel) -> None:
        with self._changed:
            model.replies -= 1
            model.used_at = time.monotonic()
            self._changed.notify_all()

    def _restart(self, model: ResidentModel) -> None:
        """Loads a model again with the options that it had, whatever has been saved since."""
        self._start_load(model.name, vars(model.plan.requested), is_choice=False)

    def _start_load(self, name: str, overrides: LoadOverrides, is_choice: bool) -> LoadJob:
        self.cancel_load()
        self.background.preempt()
        self._load = LoadJob(name, overrides, is_choice, self._planner, self._launch, self.slot)
        self._load.start(self._on_load_finished)
        return self._load

    def _on_load_finished(self, load: LoadJob) -> None:
        try:
            if load.loaded_name and load.is_choice:
                self._on_chosen(load.loaded_name)
        finally:
            with self._changed:
                if self._load is load:
                    self._load = None
                    if load.error:
                        self._recover_from(load)
                self._changed.notify_all()

    def _recover_from(self, load: LoadJob) -> None:
        """Records a failed load, and brings back the model that was unloaded for it."""
        log.error("%s", load.error)
        self._failed_load = load
        current = self.slot.current
        if current and current is load.displaced and not current.backend.alive:
            self._restart(current)


def _is_idle(model: ResidentModel, seconds: float) -> bool:
    holds_memory = model.backend.alive and model.backend.info.uses_local_memory
    return holds_memory and not model.replies and time.monotonic() - model.used_at >= seconds
