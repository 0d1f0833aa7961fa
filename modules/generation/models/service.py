"""Saves model settings, deletes models, locks the choice of model, and picks the first to load."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future

from ...errors import BrokenModel, Forbidden, NotFound
from ...library.models.library import ModelLibrary
from ...library.models.recommended import DEFAULT_MODEL
from ...library.models.remotes import RemoteServers
from ...owners import LOCAL_OWNER
from ...settings import Settings
from ...store.preferences import Preferences
from .manager import ModelManager
from .plan import Plan, Planner
from .remote_service import RemoteServerService
from .setting_checks import require_workable
from .settings import ModelSettings

LOCKED_PREFERENCE = "model_locked"


class ModelService:
    """The actions on models that must also reach the loaded one."""

    def __init__(
        self,
        library: ModelLibrary,
        remotes: RemoteServers,
        planner: Planner,
        models: ModelManager,
        preferences: Preferences,
        on_removed: Callable[[str], None],
    ) -> None:
        """`on_removed` is called with the name of each model that is deleted or removed."""
        self.servers = RemoteServerService(remotes, models, self._forget)
        self._on_removed = on_removed
        self._library = library
        self._remotes = remotes
        self._planner = planner
        self._models = models
        self._preferences = preferences

    @property
    def is_locked(self) -> bool:
        """Whether only an admin may choose the model."""
        return bool(self._preferences.get(LOCAL_OWNER, LOCKED_PREFERENCE))

    def lock(self, is_locked: bool) -> None:
        self._preferences.set(LOCAL_OWNER, LOCKED_PREFERENCE, "yes" if is_locked else "")

    def require_may_choose(self, is_admin: bool) -> None:
        """Raises Forbidden if this user may not choose the model."""
        if self.is_locked and not is_admin:
            raise Forbidden("An admin has locked the choice of model.")

    def load_at_startup(self, settings: Settings, last: str | None) -> Future[None] | None:
        """Starts to load the model for start-up, if there is one.

        That is --model, or else the first model of --remote, or else `last` if it is still here.
        """
        served = []
        for url in settings.remote_urls:
            served += self.servers.add_from_flag(url, settings)
        if settings.model:
            by_id = {source.model.id: name for name, source in self._remotes.models().items()}
            is_known = settings.model in self._planner.names()
            name = settings.model if is_known else by_id.get(settings.model)
            name = name or self._library.resolve_reference(settings.model)
            self._planner.settings_store.flagged_model = name
            return self._models.switch(name)
        name = served[0] if served else last
        if name:
            with contextlib.suppress(NotFound):
                self._planner.source(name)  # raises if the model is gone
                return self._models.switch(name)
        return None

    def default_model(self) -> str | None:
        """Returns the model that a first message should load.

        That is the only installed model, or the recommended one if none is installed. With several,
        the user must choose, and this returns None.
        """
        names = self._planner.names() or [DEFAULT_MODEL.reference]
        return names[0] if len(names) == 1 else None

    def ensure_model_loaded(self, is_admin: bool) -> None:
        """Loads the default model if none is loaded or loading. Only an admin may download it."""
        status = self._models.status()
        if status.name or status.loading:
            return
        name = self.default_model()
        if not name:
            return
        if is_admin or (not self.is_locked and name in self._planner.names()):
            self._models.switch(name)

    def check_settings(self, name: str, settings: ModelSettings) -> Plan:
        """Returns the plan that unsaved settings would give, or raises if they cannot work."""
        flags = self._planner.settings_store.flags(name)
        source = self._planner.source(name)
        free_memory = self._models.slot.free_memory()
        try:
            plan = self._planner.estimate_plan(name, source, dict(settings) | flags, free_memory)
        except BrokenModel as error:
            raise BrokenModel(f"It cannot be loaded: {error}", error.field) from None
        require_workable(plan, flags)
        return plan

    def save_settings(self, name: str, settings: ModelSettings) -> None:
        """Saves a model's settings if they can work here, and reloads it if it is loaded."""
        self.check_settings(name, settings)
        self._planner.settings_store.save(name, settings)
        self._models.dismiss_error(name)
        self._reload_if_current(name)

    def delete(self, name: str) -> None:
        """Unloads a model and deletes its files and its settings."""
        self._library.require_deletable(name)  # raises before anything is unloaded
        self._models.unload(name)
        self._library.delete(name)
        self._forget(name)

    def _forget(self, name: str) -> None:
        self._models.dismiss_error(name)
        self._planner.settings_store.forget(name)
        self._on_removed(name)

    def _reload_if_current(self, name: str) -> None:
        """Loads a model again if it is the one that is loaded or loading."""
        status = self._models.status()
        if name == (status.loading or status.name):
            self._models.cancel_load()
            self._models.switch(name)
