"""Starts servers on free loopback ports, and stops them."""

import contextlib
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

from . import yardstick

ROOT = Path(__file__).parents[1]
START_SECONDS = 900
# The long chat with its replies fits in this. llama.cpp's four slots share it.
LLAMA_CPP_CONTEXT = 2048


def workers_of(process: psutil.Process) -> list[psutil.Process]:
    """Returns a server's child processes, without the sandboxes' workers, which come and go."""
    workers = []
    for child in process.children():
        with contextlib.suppress(psutil.Error):
            if not any(word.endswith(".sandbox_worker") for word in child.cmdline()):
                workers.append(child)
    return workers


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass(frozen=True)
class Server:
    """A running server, and the port of its API."""

    port: int
    process: psutil.Process
    # The time from its command until it was ready.
    start_seconds: float

    def resident_gb(self) -> float:
        """Returns the resident memory of the server and all its child processes."""
        return sum(member.memory_info().rss for member in self._family()) / 1e9

    def peak_resident_gb(self) -> float:
        """Returns the sum of the high-water marks of the server and its children. Linux only."""
        kibibytes = 0
        for member in self._family():
            status = Path(f"/proc/{member.pid}/status").read_text(encoding="utf-8")
            kibibytes += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))
        return kibibytes * 1024 / 1e9

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Calls a route of the API, and returns its JSON."""
        url = f"http://127.0.0.1:{self.port}{path}"
        response = httpx.request(method, url, json=body, timeout=START_SECONDS, trust_env=False)
        if not response.is_success:
            raise SystemExit(f"{url} answered {response.status_code}: {response.text}")
        return response.json()

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


@contextlib.contextmanager
def running(arguments: list[object], ready_url: str) -> Iterator[Server]:
    """Runs Python with these arguments, and yields the server once `ready_url` answers."""
    with _serving([sys.executable, *arguments], ready_url) as server:
        yield server


@contextlib.contextmanager
def inglenook(model: Path, *flags: object) -> Iterator[Server]:
    """Runs Inglenook on the CPU with its API, and with the page too, as users have it."""
    port = free_port()
    with tempfile.TemporaryDirectory() as data:
        command: list[object] = [sys.executable, "server.py", "--cpu", "--model", model]
        command += ["--user-data-dir", data, "--api", "--api-port", port, "--listen-port", 0]
        url = f"http://127.0.0.1:{port}/v1/internal/health"
        with _serving([*command, *flags], url, _load_has_failed) as server:
            yield server


@contextlib.contextmanager
def llama_server(binaries: Path, model: Path) -> Iterator[Server]:
    """Runs llama.cpp's own server on the CPU. By default it has four slots and a prompt cache."""
    port = free_port()
    command: list[object] = [binaries / "llama-server", "--model", model, "--device", "none"]
    command += ["--threads", yardstick.cores(), "--ctx-size", LLAMA_CPP_CONTEXT]
    command += ["--host", "127.0.0.1", "--port", port]
    with _serving(command, f"http://127.0.0.1:{port}/health") as server:
        yield server


@contextlib.contextmanager
def embedded_llama_cpp(model: Path) -> Iterator[Server]:
    """Serves a GGUF file with the build of llama.cpp that Inglenook embeds, and nothing else."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/health"
    with running(["-m", yardstick.__name__, model, port], url) as server:
        yield server


def _load_has_failed(health: httpx.Response) -> bool:
    """Inglenook goes on serving its page after a failed load, and the API gives the reason."""
    return "is not loaded yet" not in health.text


@contextlib.contextmanager
def _serving(
    command: list[object],
    ready_url: str,
    has_failed: Callable[[httpx.Response], bool] = lambda _: False,
) -> Iterator[Server]:
    """Runs a command until the block ends. If it does not get ready, this exits with its output."""
    words = list(map(str, command))
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("wb") as output, httpx.Client(trust_env=False, timeout=60) as client:
            start = time.perf_counter()
            process = subprocess.Popen(words, cwd=ROOT, stdout=output, stderr=output)
            try:
                if not _wait_until_ready(process, client, ready_url, has_failed):
                    tail = log.read_text(encoding="utf-8", errors="replace")[-2000:]
                    raise SystemExit(f"This did not start: {' '.join(words)}\n{tail}")
                seconds = time.perf_counter() - start
                yield Server(httpx.URL(ready_url).port or 80, psutil.Process(process.pid), seconds)
            finally:
                process.terminate()
                process.wait()


def _wait_until_ready(
    process: subprocess.Popen[bytes],
    client: httpx.Client,
    url: str,
    has_failed: Callable[[httpx.Response], bool],
) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            response = client.get(url)
            if response.is_success:
                return True
            if has_failed(response):
                return False
        time.sleep(0.05)
    return False
