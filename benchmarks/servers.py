"""Starts servers on free loopback ports, and ends them."""

import contextlib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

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
