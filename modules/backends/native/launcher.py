"""Starts a worker for each device and dtype in turn, until one passes its trial step."""

import hashlib
import logging
import threading
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...callbacks import OnProgress, Progress
from ...engine.worker.messages import (
    FAST_GPU_STAGE,
    DeviceConfigFailed,
    Load,
    Ready,
    Trying,
    without_fast_gpu,
)
from ...errors import BrokenModel
from ...library.saved_caches import SavedCaches
from ...store.failed_configs import FailedConfigStore
from ...types import DeviceConfig, LoadOptions
from ...workers.client import ENGINE, WorkerClient, WorkerExited
from .backend import NativeBackend

log = logging.getLogger(__name__)

WORKER_MODULE = f"{ENGINE}.worker.main"


class EngineFailed(BrokenModel):
    """The engine crashed, or failed its check, on the last device and dtype that it could try."""

    def __init__(self, reason: str, remedy: str, option: str | None = None) -> None:
        super().__init__(f"{reason}. {remedy}", option)
        self.reason = reason


@dataclass(frozen=True)
class NativeLauncher:
    """Loads a model on the first device and dtype that work, and records those that fail."""

    options: LoadOptions
    failed_configs: FailedConfigStore
    scratch_root: Path
    verbose: bool = False
    saved_caches: SavedCaches | None = None
    worker_module: str = WORKER_MODULE

    def __call__(
        self, path: Path, on_progress: OnProgress, cancelled: threading.Event
    ) -> NativeBackend:
        key = _model_key(path)
        # An explicit --dtype is tried afresh, which is also how to get past a stale record.
        failures = {} if self.options.dtype else self.failed_configs.failures(key)
        lasting_failures: dict[DeviceConfig, str] = {}
        options = self.options
        notes: list[str] = []
        stages: set[str] = set()

        def note_stage(progress: Progress) -> None:
            stages.add(progress.stage)
            on_progress(progress)

        while True:
            stages.clear()
            on_progress(Progress("Starting the engine"))
            worker = WorkerClient(self.worker_module, self.scratch_root)
            load = Load(
                path, options, worker.scratch, frozenset(failures), self.verbose, self.saved_caches
            )
            trying, outcome = _attempt_load(worker, load, note_stage, cancelled)
            config = trying.device_config
            if isinstance(outcome, Ready):
                break
            if FAST_GPU_STAGE in stages:
                options = replace(options, fast_gpu=False)
                notes.append(without_fast_gpu(outcome.reason))
                continue
            if trying.is_last:
                raise self._failure(f"on {config}, {outcome.reason}", path)
            log.warning("%s failed: %s. Trying the next choice.", config, outcome.reason)
            failures[config] = outcome.reason
            # The kernels are always tried again: what stopped them is seldom the model.
            if outcome.lasting and not config.kernels:
                lasting_failures[config] = outcome.reason

        # Only now is it clear that the devices were at fault, and not the model's files.
        self.failed_configs.record(key, failed=lasting_failures, passed=config)
        notes += [
            f"{skipped} failed with this model: {failures[skipped]}."
            for skipped in trying.passed_over
        ]
        return NativeBackend(worker, replace(outcome.info, notes=(*notes, *outcome.info.notes)))

    def _failure(self, reason: str, path: Path) -> EngineFailed:
        details = "start with --verbose to see the details"
        if path.is_file():
            return EngineFailed(reason, f"Try the loader llama.cpp, or {details}.")
        if self.options.dtype:
            return EngineFailed(reason, "Another precision may work.", "dtype")
        if self.options.device not in (None, "cpu"):
            return EngineFailed(reason, "Another device may work.", "device")
        return EngineFailed(reason, f"Choose another model, or {details}.")


def _model_key(path: Path) -> str:
    """Returns the key of a model's recorded failures. A new config or torch starts afresh."""
    if path.is_file():  # a GGUF file
        return str(path.resolve())
    config = hashlib.sha256((path / "config.json").read_bytes()).hexdigest()[:16]
    return f"{path.resolve()} {config} torch {version('torch')}"


def _attempt_load(
    worker: WorkerClient, load: Load, on_progress: OnProgress, cancelled: threading.Event
) -> tuple[Trying, Ready | DeviceConfigFailed]:
    """Returns what the worker tried and how that went. It keeps running only if it is ready."""
    worker.channel.send(load)
    trying = _next_answer(worker, on_progress, cancelled)
    if isinstance(trying, DeviceConfigFailed):
        raise EngineFailed(trying.reason, "Start with --verbose to see the details.")
    return trying, _next_answer(worker, on_progress, cancelled)


def _next_answer(worker: WorkerClient, on_progress: OnProgress, cancelled: threading.Event) -> Any:
    """Returns the worker's next answer. A crash counts as a failure of the device."""
    try:
        answer = worker.receive_answer(on_progress, cancelled)
    except WorkerExited as exit_reason:
        return DeviceConfigFailed(f"the engine {exit_reason}", lasting=not worker.was_killed)
    if isinstance(answer, DeviceConfigFailed):
        worker.close()
    return answer
