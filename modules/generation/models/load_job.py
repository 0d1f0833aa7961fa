"""Loads one model in the background: downloads it if need be, plans, makes room, and launches."""

import logging
from pathlib import Path

from ...backends.base import Launcher
from ...backends.native.launcher import EngineFailed
from ...callbacks import Progress
from ...errors import BrokenModel, Cancelled, InglenookError, ModelTooLarge, summarise
from ...jobs import Job
from ...library.models import ollama
from .plan import Plan, Planner
from .settings import LoadOverrides
from .slot import ModelSlot, ResidentModel

log = logging.getLogger(__name__)

CANCELLED = "Loading was cancelled."


class LoadJob(Job):
    """The load of one model. If it succeeds, that model is installed in the slot."""

    def __init__(
        self,
        name: str,
        overrides: LoadOverrides,
        is_choice: bool,
        planner: Planner,
        launch: Launcher,
        slot: ModelSlot,
    ) -> None:
        """`is_choice` says whether the user chose the model, so that it is remembered."""
        super().__init__(Progress("Checking the files"))
        self.name = name
        self.overrides = overrides
        self.is_choice = is_choice
        # The model's name in the library, once it is ready.
        self.loaded_name: str | None = None
        # The model that was unloaded to make room.
        self.displaced: ResidentModel | None = None
        self._is_from_ollama = False
        self._planner = planner
        self._launch = launch
        self._slot = slot

    def run(self) -> None:
        name = self._planner.library.fetch(self.name, self.report, self.cancelled)
        if self._is_loaded(name):
            with self._slot.launch_lock:  # an earlier load may be about to unload it
                if self._is_loaded(name):
                    self.loaded_name = name
                    return
        plan = self._planner.plan(name, self.overrides, self._slot.free_memory())
        with self._slot.launch_lock:
            self._is_from_ollama = isinstance(plan.source, Path) and ollama.is_blob(plan.source)
            info = self._load_or_fall_back(plan).backend.info
        log.info("%s is ready: %s, through %s.", name, info.device_config, info.method)
        for note in info.notes:
            log.warning("%s", note)
        self.loaded_name = name

    def explain(self, error: BaseException) -> InglenookError:
        if isinstance(error, BrokenModel) and not isinstance(error, ModelTooLarge):
            # Not all of Ollama's changes to GGUF can be seen before a load.
            way_out = f" {ollama.WAY_OUT}" if self._is_from_ollama else ""
            problem = self._planner.settings_store.with_remedy(self.name, error)
            return BrokenModel(f"{self.name} cannot be loaded: {problem}{way_out}")
        if isinstance(error, InglenookError):
            return error
        return BrokenModel(f"{self.name} cannot be loaded: {summarise(error)}.")

    def _is_loaded(self, name: str) -> bool:
        """Whether this model is running already, with the options that are wanted."""
        current = self._slot.current
        if not current or current.name != name or not current.backend.alive:
            return False
        return current.plan.requested == self._planner.settings_store.options(name, self.overrides)

    def _load_or_fall_back(self, plan: Plan) -> ResidentModel:
        """Loads a model as planned. If Inglenook's engine fails on a GGUF, llama.cpp takes over."""
        try:
            return self._load(plan)
        except BrokenModel as error:
            if not plan.loader.may_fall_back:
                raise
            failure = error.reason if isinstance(error, EngineFailed) else str(error).rstrip(".")
        log.warning("Inglenook's engine failed: %s. Trying llama.cpp.", failure)
        free_memory = self._slot.free_memory()
        return self._load(self._planner.plan(plan.name, self.overrides, free_memory, failure))

    def _load(self, plan: Plan) -> ResidentModel:
        log.debug("%s gets %s.", plan.name, plan.loader)
        self._make_room(plan)
        return self._launch_and_install(plan)

    def _make_room(self, plan: Plan) -> None:
        previous = self._slot.current
        if previous and not previous.leaves_room_for(plan):
            self.report(Progress("Waiting for replies to finish"))
            self._slot.wait_until_unused(previous, self.cancelled)
            self.raise_if_cancelled(CANCELLED)
            self.displaced = previous
            previous.backend.close()

    def _launch_and_install(self, plan: Plan) -> ResidentModel:
        self.raise_if_cancelled(CANCELLED)
        try:
            backend = self._launch(plan.source, plan.options, self.report, self.cancelled)
        except Cancelled:
            raise Cancelled(CANCELLED) from None
        backend.info = plan.applied_to(backend.info)
        with self._slot.changed:  # a cancel takes this lock too, so it cannot slip in between
            if not self.cancelled.is_set():
                model = ResidentModel(plan, backend)
                self._slot.install(model)
                return model
        backend.close()
        raise Cancelled(CANCELLED)
