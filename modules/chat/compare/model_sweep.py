"""Loads each of several models in turn, and then restores the previous one."""

import threading
from collections.abc import Callable, Sequence

from ...errors import Cancelled, InglenookError
from ...generation.models.manager import ModelManager
from ...jobs import POLL_SECONDS, wait_unless_cancelled

# It gets a model's name and any error from loading it, and returns when it is done with the model.
UseModel = Callable[[str, InglenookError | None], None]


class ModelSweep:
    """Switches the loaded model for one job at a time."""

    def __init__(self, models: ModelManager) -> None:
        self._models = models
        # Two sweeps at once would each take the other's model for the user's.
        self._lock = threading.Lock()
        # The model that the running sweep will restore.
        self._users_model: str | None = None

    @property
    def displaced_model(self) -> str | None:
        """The user's model, while a sweep has another in its place."""
        users_model = self._users_model
        return users_model if users_model != self._current else None

    def run(
        self, names: Sequence[str], use: UseModel, cancelled: threading.Event, in_order: bool
    ) -> None:
        """Calls `use` with each model loaded. Unless `in_order`, the loaded one goes first."""
        while not self._lock.acquire(timeout=POLL_SECONDS):
            if cancelled.is_set():
                for name in names:
                    use(name, Cancelled("Stopped."))
                return
        try:
            self._run(names, use, cancelled, in_order)
        finally:
            self._users_model = None
            self._lock.release()

    def _run(
        self, names: Sequence[str], use: UseModel, cancelled: threading.Event, in_order: bool
    ) -> None:
        users_model = expected = self._current
        users_adapters = self._adapters
        if not in_order:
            names = sorted(names, key=lambda name: name != users_model)
        try:
            for name in names:
                if self._current != expected:  # the user has chosen another in the meantime
                    users_model = self._current
                    users_adapters = self._adapters
                self._users_model = users_model
                load_error = self._load(name, cancelled)
                if self._current == name:
                    expected = name
                use(name, load_error)
        finally:
            if users_model and self._current == expected:
                self._restore(users_model, users_adapters)

    def _restore(self, name: str, adapters: tuple[str, ...]) -> None:
        """The adapters may be in no saved settings, as when the user tries one from Teach."""
        if adapters and (self._current, self._adapters) != (name, adapters):
            self._models.switch(name, changes={"loras": adapters})
        elif self._current != name:
            self._models.switch(name)

    @property
    def _adapters(self) -> tuple[str, ...]:
        status = self._models.status()
        return status.options.loras if status.options and not status.loading else ()

    @property
    def _current(self) -> str | None:
        status = self._models.status()
        return status.loading or status.name

    def _load(self, name: str, cancelled: threading.Event) -> InglenookError | None:
        """Loads a model, and returns the error if that fails."""
        if cancelled.is_set():
            return Cancelled("Stopped.")
        loading = self._models.switch(name, is_choice=False)
        if not wait_unless_cancelled(loading, cancelled):
            return Cancelled("Stopped.")
        try:
            loading.result()
        except InglenookError as error:
            self._models.dismiss_error()  # the job shows it
            return error
        return None
