"""`inglenook doctor` prints what a bug report needs, without chats, keys or the user's name."""

import contextlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from .. import __version__
from ..engine.worker.messages import Diagnose
from ..memory import format_size, free_ram, free_vram
from ..settings import Settings
from ..store.database import Database
from ..store.failed_configs import FailedConfigStore
from ..workers.client import ENGINE, WorkerClient, WorkerExited
from .flags import data_folder
from .values import Parser, add_data_folder_flag

PACKAGES = (
    *("torch", "transformers", "accelerate", "gradio", "numba", "xllamacpp", "peft"),
    "bitsandbytes",
)


def run(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="inglenook doctor", description="Describe this computer, for a bug report."
    )
    add_data_folder_flag(parser)
    parser.parse_args(arguments)
    settings = Settings(user_data=data_folder(arguments))
    sections = {
        "Versions": _versions(),
        "Memory": _memory(),
        "Devices, and a trial step on each": _devices(),
        "Trials that models have failed here": _failed_trials(settings),
    }
    for title, lines in sections.items():
        print(f"## {title}", flush=True)
        for line in lines:
            safe = line.replace(str(Path.home()), "~").encode("ascii", "replace").decode()
            print(f"- {safe}", flush=True)
    return 0


def _versions() -> Iterator[str]:
    yield f"Inglenook {__version__}, Python {sys.version.split()[0]}, {platform.platform()}"
    for package in PACKAGES:
        try:
            yield f"{package} {metadata.version(package)}"
        except metadata.PackageNotFoundError:
            yield f"{package} is not installed"


def _memory() -> Iterator[str]:
    yield f"RAM: {format_size(free_ram())} free of {format_size(psutil.virtual_memory().total)}"
    vram = free_vram()
    if vram is not None:
        yield f"VRAM: {format_size(vram)} free"
    yield f"{psutil.cpu_count(logical=False)} cores, {os.cpu_count()} threads"


def _devices() -> Iterator[str]:
    found = _diagnose("torch")
    if isinstance(found, str):  # the reason why it failed
        yield f"torch {found}"
    else:
        lines, device_configs = found
        yield from lines
        for device_config in device_configs:
            label = str(device_config).replace(" · ", " in ")
            yield f"Trial on {label}: {_diagnose(device_config)}"
    yield f"llama.cpp: {_diagnose('llama.cpp')}"


def _diagnose(subject: Any) -> Any:
    """Runs one check in a process of its own, since a driver may abort. Returns its result."""
    with tempfile.TemporaryDirectory() as scratch:
        worker = WorkerClient(f"{ENGINE}.worker.diagnostics", Path(scratch))
        with contextlib.closing(worker):
            try:
                return worker.request(Diagnose(subject))
            except WorkerExited as exit_reason:
                return str(exit_reason)


def _failed_trials(settings: Settings) -> Iterator[str]:
    failures = []
    if settings.database.exists():
        with contextlib.closing(Database(settings.database)) as database:
            failures = FailedConfigStore(database).all_failures()
    yield from failures or ["none"]
