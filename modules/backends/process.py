"""Starts, ends and accounts for a child process that speaks over a Channel."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from ..engine.messages import Channel

# A child gets this long to end by itself, so that its own exit status is the one reported.
EXIT_GRACE_SECONDS = 2


class ChildProcess:
    """A fresh interpreter, never a fork: forks break CUDA and macOS, and Windows has none."""

    def __init__(self, module: str, scratch_root: Path) -> None:
        self.scratch = scratch_root / secrets.token_hex(8)
        environment = {
            "HF_HUB_DISABLE_TELEMETRY": "1",
            # Operations that MPS lacks run on the CPU instead of raising.
            "PYTORCH_ENABLE_MPS_FALLBACK": "1",
            "TOKENIZERS_PARALLELISM": "false",
            **os.environ,
            "PYTHONPATH": os.pathsep.join(entry or os.curdir for entry in sys.path),
        }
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
        """Ended from outside, as the system does when memory runs out."""
        return self._process.returncode == -9

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def reap(self) -> str:
        """For the receiving thread, once the channel has closed. Says how the process ended."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_GRACE_SECONDS)
        self.kill()
        for pipe in self._pipes:
            with contextlib.suppress(OSError):
                pipe.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        status = self._process.returncode
        if self.was_killed:
            return "was killed, perhaps for lack of memory"
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        return f"crashed (exit status {status})"
