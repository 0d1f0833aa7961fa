"""Starts servers on free loopback ports, and ends them."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from . import yardstick

ROOT = Path(__file__).parents[1]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def running(arguments: list[object], ready_url: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs Python with these arguments, from the moment that the URL answers with 200."""
    command = [sys.executable, *map(str, arguments)]
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=ROOT, stdout=quiet, stderr=quiet)
    try:
        with httpx.Client(trust_env=False, timeout=600) as client:
            deadline = time.monotonic() + 600
            while not _answers(client, ready_url):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"This did not start: {' '.join(command)}")
                time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        process.wait()


def _answers(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process

    def resident_gb(self) -> float:
        family = [self.process, *self.process.children(recursive=True)]
        return sum(member.memory_info().rss for member in family) / 1e9


@contextlib.contextmanager
def inglenook(model: Path, *flags: str) -> Iterator[Server]:
    """With the page running, as people have it."""
    port = free_port()
    with tempfile.TemporaryDirectory() as data:
        arguments: list[object] = ["server.py", "--cpu", "--model", model, "--user-data-dir", data]
        arguments += ["--api", "--api-port", port, "--listen-port", 0, *flags]
        with running(arguments, f"http://127.0.0.1:{port}/v1/internal/health") as process:
            yield Server(port, psutil.Process(process.pid))


@contextlib.contextmanager
def llama_cpp(model: Path, kind: str) -> Iterator[Server]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.gguf")
        yardstick.convert(model, file, kind)
        with running(
            ["-m", yardstick.__name__, file, port], f"http://127.0.0.1:{port}/health"
        ) as process:
            yield Server(port, psutil.Process(process.pid))
