"""Starts the backend that a load plan has chosen."""

import threading
from pathlib import Path

from ..callbacks import OnProgress
from ..library.models.remotes import RemoteServers, RemoteSource
from ..library.saved_caches import SavedCaches
from ..settings import Settings
from ..store.failed_configs import FailedConfigStore
from ..types import LoadOptions
from .base import Backend, ModelSource
from .llama_cpp.launcher import LlamaCppLauncher
from .native.launcher import NativeLauncher
from .remote.backend import connect


class BackendLauncher:
    """Passes a load to the launcher of the loader that its options name."""

    def __init__(
        self, settings: Settings, failed_configs: FailedConfigStore, remotes: RemoteServers
    ) -> None:
        self._scratch = settings.scratch
        self._verbose = settings.verbose
        self._failed_configs = failed_configs
        self._remotes = remotes
        self._saved_caches = SavedCaches.of(settings)

    def __call__(
        self,
        source: ModelSource,
        options: LoadOptions,
        on_progress: OnProgress,
        cancelled: threading.Event,
    ) -> Backend:
        match options.loader, source:
            case "inglenook", Path() as path:
                native = NativeLauncher(
                    options, self._failed_configs, self._scratch, self._verbose, self._saved_caches
                )
                return native(path, on_progress, cancelled)
            case "llama.cpp", Path() as file:
                llama_cpp = LlamaCppLauncher(options, self._scratch, self._verbose)
                return llama_cpp(file, on_progress, cancelled)
            case "remote", RemoteSource() as remote:
                return connect(remote, self._remotes, options, on_progress)
        raise ValueError(f"the loader {options.loader} cannot load {source}")
