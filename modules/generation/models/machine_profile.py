"""Measures this computer's CPU and GPU in workers, at a moment when no model is using them."""

import contextlib
import logging
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...errors import Cancelled
from ...jobs import POLL_SECONDS, Job, call_in_thread
from ...library.models.speed_estimate import GpuProfile, MachineProfile
from ...memory import free_ram, torch_gpu_device
from ...workers.client import ENGINE, WorkerClient, WorkerExited, WorkerLimits

log = logging.getLogger(__name__)

LIMITS = WorkerLimits(seconds=60)
# The matrix must be far larger than the CPU's caches.
MIN_MATRIX_BYTES = 2**27
MAX_MATRIX_BYTES = 2**29


def measure_machine(threads: int, cancelled: threading.Event | None = None) -> MachineProfile:
    """Takes about four seconds, and a few more for a GPU. Raises Cancelled or WorkerExited."""
    matrix_bytes = min(max(free_ram() // 4, MIN_MATRIX_BYTES), MAX_MATRIX_BYTES)
    cpu = _ask("measurement", (threads, matrix_bytes), cancelled)
    return MachineProfile(**cpu, gpu=_measure_gpu(cancelled))


def _measure_gpu(cancelled: threading.Event | None) -> GpuProfile | None:
    device = torch_gpu_device()
    if not device:
        return None
    try:
        return GpuProfile(device, *_ask("gpu_measurement", device, cancelled))
    except WorkerExited as exited:  # a model may fill its memory
        log.warning("The GPU could not be measured: the measuring process %s.", exited)
        return None


def _ask(module: str, request: object, cancelled: threading.Event | None) -> Any:
    worker = WorkerClient(f"{ENGINE}.worker.{module}", Path(tempfile.gettempdir()), LIMITS)
    with contextlib.closing(worker):
        return worker.request(request, cancelled=cancelled)


class MeasurementJob(Job):
    """Waits until no model is busy, and measures. It starts over if one becomes busy meanwhile."""

    def __init__(
        self,
        threads: int,
        is_busy: Callable[[], bool],
        on_measured: Callable[[MachineProfile], None],
    ) -> None:
        super().__init__()
        self._threads = threads
        self._is_busy = is_busy
        self._on_measured = on_measured

    def run(self) -> None:
        while not self.cancelled.is_set():
            if self._is_busy():
                self.cancelled.wait(POLL_SECONDS)
                continue
            try:
                self._on_measured(self._measure_unless_disturbed())
            except Cancelled:
                continue
            except WorkerExited as exited:
                log.warning("Speeds cannot be estimated: the measuring process %s.", exited)
            return

    def _measure_unless_disturbed(self) -> MachineProfile:
        disturbed = threading.Event()
        measured = threading.Event()

        def watch() -> None:
            while not measured.wait(POLL_SECONDS):
                if self._is_busy() or self.cancelled.is_set():
                    disturbed.set()

        call_in_thread(watch)
        try:
            return measure_machine(self._threads, disturbed)
        finally:
            measured.set()
