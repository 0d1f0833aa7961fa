"""Remembers the preset that each user last chose for each model."""

import contextlib
import json
import threading

from ..errors import InglenookError
from ..library.content.presets import MODEL_DEFAULT, Preset
from ..owners import Owner
from ..store.preferences import Preferences
from .resolver import ChatResolver

PREFERENCE = "model_presets"


class ModelPresets:
    """Says which preset the page starts a model with."""

    def __init__(self, resolver: ChatResolver, preferences: Preferences) -> None:
        self._resolver = resolver
        self._preferences = preferences
        self._lock = threading.Lock()

    def starting_preset(self, owner: Owner, model: str) -> Preset | None:
        """Returns the loaded model's remembered preset, or else its maker's samplers, or None."""
        name = self._remembered(owner).get(model)
        if name:
            with contextlib.suppress(InglenookError):  # its file is gone or broken
                return self._resolver.preset(owner, name)
        with contextlib.suppress(InglenookError):
            recommended = self._resolver.preset(owner, MODEL_DEFAULT)
            # On its own, do_sample says only what a script should do.
            if recommended.sampling.model_fields_set - {"do_sample"}:
                return recommended
        return None

    def remember(self, owner: Owner, model: str, name: str) -> None:
        if name != MODEL_DEFAULT:
            name = self._resolver.preset(owner, name).name  # raises if there is no such preset
        with self._lock:
            self._save(owner, self._remembered(owner) | {model: name})

    def rename(self, owner: Owner, name: str, new_name: str) -> None:
        with self._lock:
            presets = self._remembered(owner)
            renamed = {model: new_name for model, preset in presets.items() if preset == name}
            self._save(owner, presets | renamed)

    def forget(self, model: str) -> None:
        """Forgets every user's preset for a model."""
        with self._lock:
            for owner in self._preferences.owners(PREFERENCE):
                presets = self._remembered(owner)
                presets.pop(model, None)
                self._save(owner, presets)

    def _remembered(self, owner: Owner) -> dict[str, str]:
        return dict(json.loads(self._preferences.get(owner, PREFERENCE) or "{}"))

    def _save(self, owner: Owner, presets: dict[str, str]) -> None:
        self._preferences.set(owner, PREFERENCE, json.dumps(presets))
