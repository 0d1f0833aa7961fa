"""Picks the backend for a model."""

import threading
from pathlib import Path

from ..callbacks import OnProgress
from ..settings import Settings
from ..store.trials import TrialRecord
from .base import Backend
from .llama_cpp.launcher import LlamaLauncher
from .torch_launcher import TorchLauncher


class Launchers:
    def __init__(self, settings: Settings, trials: TrialRecord) -> None:
        scratch = settings.user_data / "scratch"
        self._for_folders = TorchLauncher(settings.load, trials, scratch, settings.verbose)
        self._for_files = LlamaLauncher(settings.load, scratch, settings.verbose)

    def __call__(self, path: Path, on_progress: OnProgress, cancelled: threading.Event) -> Backend:
        launch = self._for_folders if path.is_dir() else self._for_files
        return launch(path, on_progress, cancelled)
