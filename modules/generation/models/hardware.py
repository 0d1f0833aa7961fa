"""Finds out what this computer offers the engines, without importing any of them."""

import contextlib
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ...engine.llama_cpp.binary import server_gpus
from ...installer.computer import this_computer
from ...memory import free_vram_of, has_apple_gpu
from ...workers.client import ENGINE, WorkerClient, WorkerExited, WorkerLimits

# From version 2.4, NumPy names the x86-64 level that includes AVX2.
AVX2_NAMES = {"AVX2", "X86_V3"}
LIST_GPUS_LIMITS = WorkerLimits(seconds=60)


@functools.cache
def has_avx2() -> bool:
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return bool(AVX2_NAMES & {*extensions.get("baseline", ()), *extensions.get("found", ())})


@functools.cache
def llama_cpp_gpus() -> tuple[str, ...]:
    """Returns the GPUs that the installed llama.cpp can use, by its own names, such as CUDA0.

    Only llama.cpp knows, so it is asked once, in a process that a driver may crash.
    """
    if has_apple_gpu():  # every build for it has Metal, which is slow to start
        return ("Metal",)
    return tuple(_ask_llama_cpp())


@functools.cache
def own_llama_server_gpus(program: Path) -> dict[str, int]:
    """Returns the GPUs of the user's own llama-server, with their free bytes when first asked."""
    try:
        return server_gpus(str(program))
    except (OSError, subprocess.SubprocessError):
        return {}  # the load says what is wrong


def gguf_gpus(llama_server: Path | None) -> tuple[str, ...]:
    """Returns the GPUs of the llama.cpp that would run a GGUF file."""
    return tuple(own_llama_server_gpus(llama_server)) if llama_server else llama_cpp_gpus()


def gguf_vram(llama_server: Path | None, held_bytes: int) -> int | None:
    """Returns the VRAM that llama.cpp could have, once a model gives up the bytes that it holds."""
    gpus = this_computer().gpus
    if not gpus or has_apple_gpu() or not gguf_gpus(llama_server):
        return None
    free_now = free_vram_of(gpus[0].maker)
    if free_now is not None:
        return free_now + held_bytes
    # Only llama.cpp can tell. It is first asked before it has loaded anything.
    if llama_server:
        return sum(own_llama_server_gpus(llama_server).values()) or None
    return _first_llama_cpp_vram() or None


@functools.cache
def _first_llama_cpp_vram() -> int:
    return sum(_ask_llama_cpp().values())


def _ask_llama_cpp() -> dict[str, int]:
    module = f"{ENGINE}.llama_cpp.list_gpus"
    worker = WorkerClient(module, Path(tempfile.gettempdir()), LIST_GPUS_LIMITS)
    with contextlib.closing(worker):
        try:
            return dict(worker.receive_answer())
        except WorkerExited:
            return {}
