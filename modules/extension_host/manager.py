"""Finds extensions, and turns them on and off. Only a flag or the owner's choice runs one."""

import json
import logging
import threading
from functools import partial
from pathlib import Path

from ..errors import BadInput, NotFound, summarise
from ..generation.models.manager import ModelManager
from ..owners import LOCAL_OWNER
from ..settings import BUNDLED, EXTENSIONS, Settings
from ..store.preferences import Preferences
from ..tools.toolboxes import ExecutableTool, Toolbox
from .finder import ExtensionFinder
from .host import ExtensionRegistry, Host, SavedSettings
from .textgen.hooks import UNSUPPORTED_HOOKS, adapt
from .textgen.modules_shim import make_shim_import, unsupported_names

log = logging.getLogger(__name__)

PREFERENCE_KEY = "extensions"


class Extensions:
    """The extensions that are installed, and the registries of those that are loaded."""

    def __init__(self, settings: Settings, preferences: Preferences, models: ModelManager) -> None:
        self.flagged = settings.extensions
        # In running order. It is replaced, never changed, so that other threads can iterate it.
        self.loaded: dict[str, ExtensionRegistry] = {}
        self.roots = (settings.user_data / EXTENSIONS, BUNDLED / EXTENSIONS)
        self._preferences = preferences
        self._hooks = models.hooks
        self._finder = ExtensionFinder(self.roots, make_shim_import(settings, models))
        self._lock = threading.Lock()
        # A panel is bound to the code that drew it, so that code is reused until its files change.
        self._with_panels: dict[tuple[str, int], ExtensionRegistry] = {}

    def installed(self) -> dict[str, Path]:
        """Returns each extension's folder by name. One in the data folder hides a bundled one."""
        scripts = (script for root in reversed(self.roots) for script in root.glob("*/script.py"))
        folders = {script.parent.name: script.parent for script in scripts}
        return {name: folders[name] for name in sorted(folders) if "." not in name}

    def enabled(self) -> list[str]:
        """Returns the names of the extensions that are turned on in Settings."""
        return list(json.loads(self._preferences.get(LOCAL_OWNER, PREFERENCE_KEY) or "[]"))

    def start(self) -> None:
        """Loads the extensions given by --extensions, and then those turned on in Settings."""
        for name in dict.fromkeys([*self.flagged, *self.enabled()]):
            self._load(name)

    def set_enabled(self, name: str, is_on: bool) -> None:
        """Turns an extension on or off, and saves that choice."""
        if name in self.flagged:
            raise BadInput(f"{name} is turned on by --extensions.")
        if is_on and name not in self.installed():
            raise NotFound(f"There is no extension named {name!r}.")
        with self._lock:
            chosen = [other for other in self.enabled() if other != name]
            if is_on:
                chosen.append(name)
            self._preferences.set(LOCAL_OWNER, PREFERENCE_KEY, json.dumps(chosen))
            self._set_loaded(
                {key: registry for key, registry in self.loaded.items() if key != name}
            )
            self._hooks.problems = {
                key: problem for key, problem in self._hooks.problems.items() if key != name
            }
            if is_on:
                self._load(name)

    def toolboxes(self) -> dict[str, Toolbox]:
        """Returns a toolbox for each loaded extension that has tools."""
        return {
            name: _toolbox(registry.tools)
            for name, registry in self.loaded.items()
            if registry.tools
        }

    def close(self) -> None:
        self._finder.close()

    def _set_loaded(self, loaded: dict[str, ExtensionRegistry]) -> None:
        self.loaded = loaded
        self._hooks.by_extension = dict(loaded)

    def _load(self, name: str) -> None:
        """Imports and registers an extension. A failure is reported, and not raised."""
        folder = self.installed().get(name)
        if not folder:
            self._hooks.report(name, f"there is no {name}/script.py in {self.roots[0]}")
            return
        version = (name, _last_modified(folder))
        kept = self._with_panels.get(version)
        if kept:
            self._set_loaded(self.loaded | {name: kept})
            return
        settings = SavedSettings(name, self._preferences)
        registry = ExtensionRegistry(settings=settings)
        host = Host(folder, settings, registry)
        try:
            script = self._finder.import_script(name)
            if hasattr(script, "register"):
                script.register(host)
            else:
                adapt(script, host, registry, partial(self._hooks.report, name))
                unsupported = [hook for hook in UNSUPPORTED_HOOKS if hasattr(script, hook)]
                unsupported += unsupported_names(folder)
                if unsupported:
                    self._hooks.report(name, f"it runs without TextGen's {', '.join(unsupported)}")
        except (Exception, SystemExit) as error:
            log.debug("An extension failed", exc_info=True)
            self._hooks.report(name, f"it failed to load, and is skipped ({summarise(error)})")
        else:
            self._set_loaded(self.loaded | {name: registry})
            if registry.panels:
                self._with_panels[version] = registry


def _last_modified(folder: Path) -> int:
    files = (file for file in folder.rglob("*") if file.suffix in (".py", ".css", ".js"))
    return max(file.stat().st_mtime_ns for file in files if file.exists())


def _toolbox(tools: list[ExecutableTool]) -> Toolbox:
    return lambda _: tools
