"""The web process's end of a worker process: starts it, talks to it, limits it and ends it."""

import contextlib
import math
import os
import secrets
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from ..callbacks import Failed, OnProgress, Progress
from ..errors import Cancelled
from ..memory import format_size
from .channel import Channel

# A worker gets this long to exit by itself, so that its own exit status is the one reported.
EXIT_GRACE_SECONDS = 2
WATCHDOG_SECONDS = 0.1
# A longer gap between two polls is the computer's sleep, which the clock of Windows counts.
MAX_POLL_SECONDS = 2
# Finding a worker's children means listing all processes, so it is done only this often.
TREE_SECONDS = 1
# The package is `modules` in a checkout, and `inglenook` when installed.
PACKAGE = __name__.partition(".")[0]
ENGINE = f"{PACKAGE}.engine"
FROZEN = "stopped answering"


def crash_message(exit_reason: str) -> str:
    return f"The model's process {exit_reason}. It starts again with your next message."


class WorkerExited(Exception):
    """A worker ended before it answered. The text completes the sentence "The process ..."."""


@dataclass(frozen=True)
class WorkerLimits:
    """A worker that passes one of these while an answer is awaited is killed."""

    seconds: float = math.inf
    memory_bytes: float = math.inf
    # Unlike `seconds`, this is not used up by a busy computer.
    cpu_seconds: float = math.inf
    # How long it may go without running at all. A slow worker runs, and a suspended one does not.
    frozen_seconds: float = 120


DEFAULT_LIMITS = WorkerLimits()


class Activity(NamedTuple):
    """How much a worker has run. While it waits for a disk, only its context switches may grow."""

    cpu_seconds: float
    context_switches: int


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A worker inherits this, so a Ctrl+C during its imports does not print a traceback."""
    if sys.platform == "win32":
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class WorkerClient:
    """Runs a module in a fresh interpreter. Forks break CUDA and macOS, and Windows has none."""

    def __init__(
        self, module: str, scratch_root: Path, limits: WorkerLimits = DEFAULT_LIMITS
    ) -> None:
        # A folder for this worker alone. It is deleted when the worker ends.
        self.scratch = scratch_root / secrets.token_hex(8)
        self.limits = limits
        self._kill_reason: str | None = None
        self._listed_tree: list[psutil.Process] = []
        self._tree_listed_at = -math.inf
        environment = {
            "HF_HUB_DISABLE_TELEMETRY": "1",
            # Operations that MPS lacks run on the CPU instead of raising.
            "PYTORCH_ENABLE_MPS_FALLBACK": "1",
            "TOKENIZERS_PARALLELISM": "false",
            **os.environ,
            # On a GPU, transformers would fetch code from the Hub and run it, even for a model that
            # is loaded with local_files_only. Some of that ignores the first setting.
            "USE_HUB_KERNELS": "0",
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": os.pathsep.join(entry or os.curdir for entry in sys.path),
        }
        with _interrupts_blocked():
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
            )
        assert self._process.stdin and self._process.stdout
        self._pipes = (self._process.stdin, self._process.stdout)
        self.channel = Channel(self._process.stdout, self._process.stdin)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def was_killed(self) -> bool:
        """Whether it was ended from outside, as the system does when memory runs out."""
        return self._process.returncode == -9

    @property
    def resident_bytes(self) -> int:
        """The RAM that it and its children hold. Mapped files count as free memory already."""
        try:
            usages = [process.memory_info() for process in self._process_tree()]
        except psutil.Error:
            return 0
        return sum(usage.rss - getattr(usage, "shared", 0) for usage in usages)

    @property
    def activity(self) -> Activity:
        if time.monotonic() - self._tree_listed_at > TREE_SECONDS:
            self._listed_tree = self._process_tree()
            self._tree_listed_at = time.monotonic()
        cpu_seconds = 0.0
        switches = 0
        for process in self._listed_tree:
            with contextlib.suppress(psutil.Error):
                times = process.cpu_times()
                cpu_seconds += times.user + times.system
                switches += sum(process.num_ctx_switches())
        return Activity(cpu_seconds, switches)

    def request(
        self,
        message: object,
        on_progress: OnProgress | None = None,
        cancelled: threading.Event | None = None,
    ) -> Any:
        """Sends a message and returns the answer, as `receive_answer` does."""
        return self._exchange(message, on_progress, cancelled)

    def receive_answer(
        self, on_progress: OnProgress | None = None, cancelled: threading.Event | None = None
    ) -> Any:
        """Returns the worker's next message that is not progress.

        Raises Cancelled, WorkerExited or the error that the worker reported. In each of those
        cases the worker has been closed.
        """
        return self._exchange(None, on_progress, cancelled)

    def _exchange(
        self, message: object, on_progress: OnProgress | None, cancelled: threading.Event | None
    ) -> Any:
        with self._watchdog(cancelled):
            if message is not None:  # a large one blocks until the worker reads it
                self.channel.send(message)
            while isinstance(answer := self.channel.receive(), Progress):
                if on_progress:
                    on_progress(answer)
        if cancelled and cancelled.is_set():
            self.close()
            raise Cancelled("The work was cancelled.")
        if answer is None:
            raise WorkerExited(self.reap())
        if isinstance(answer, Failed):
            self.close()
            raise answer.error
        return answer

    def kill(self, reason: str | None = None) -> None:
        """Kills the worker and its children. Any thread may call it. `reap` returns the reason."""
        self._kill_reason = self._kill_reason or reason
        children = self._process_tree()[1:]
        for process in children:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(children, EXIT_GRACE_SECONDS)
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        """Kills the worker and cleans up. No other thread may be receiving from it."""
        self.kill()
        self.reap()

    def reap(self) -> str:
        """Cleans up once the channel has closed, and returns how the process ended."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_GRACE_SECONDS)
        self.kill()
        for pipe in self._pipes:
            with contextlib.suppress(OSError):
                pipe.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        status = self._process.returncode
        if self._kill_reason:
            return self._kill_reason
        if self.was_killed:
            return "was killed, perhaps for lack of memory"
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        return f"crashed (exit status {status})"

    def _process_tree(self) -> list[psutil.Process]:
        """Returns the worker, followed by the processes that it has started."""
        with contextlib.suppress(psutil.Error):
            if self.alive:
                process = psutil.Process(self._process.pid)
                return [process, *process.children(recursive=True)]
        return []

    @contextlib.contextmanager
    def _watchdog(self, cancelled: threading.Event | None) -> Iterator[None]:
        """Kills the worker on a cancel or at a limit, which unblocks a wait on its channel."""
        done = threading.Event()
        thread = threading.Thread(target=self._watch, args=[done, cancelled], daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _watch(self, done: threading.Event, cancelled: threading.Event | None) -> None:
        limits = self.limits
        interval = min(WATCHDOG_SECONDS, limits.seconds)
        polled_at = time.monotonic()
        elapsed = 0.0
        # It is counted in polls, so that it stands still while this process is suspended too.
        frozen_for = 0.0
        first: Activity | None = None
        previous: Activity | None = None
        while not done.wait(interval):
            now = time.monotonic()
            elapsed += min(now - polled_at, MAX_POLL_SECONDS)
            polled_at = now
            activity = self.activity
            first = first or activity
            frozen_for = frozen_for + interval if activity == previous else 0
            previous = activity
            reason = None
            if limits.memory_bytes < math.inf and self.resident_bytes > limits.memory_bytes:
                reason = f"took more than {format_size(limits.memory_bytes)}"
            elif elapsed > limits.seconds:
                reason = f"took longer than {limits.seconds:g} seconds"
            elif activity.cpu_seconds - first.cpu_seconds > limits.cpu_seconds:
                reason = f"took longer than {limits.cpu_seconds:g} seconds"
            elif frozen_for > limits.frozen_seconds:
                reason = FROZEN
            if reason or (cancelled and cancelled.is_set()):
                self.kill(reason)
                return
