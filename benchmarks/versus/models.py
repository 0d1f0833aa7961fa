"""The models that are compared. Their files are made once, and kept in the user's cache folder."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from .. import hub, yardstick
from . import shapes

CACHE = platformdirs.user_cache_path("inglenook-benchmarks", appauthor=False)
NAMES = ("360m", "1.7b", "moe", "8b")

CHAT_ROWS = ("long-chat", "decode")
# These need replies that make sense.
TEXT_ROWS = ("four-users", "rewrite")
START_ROWS = ("memory", "load")
ROWS = (*CHAT_ROWS, *TEXT_ROWS, *START_ROWS)


@dataclass(frozen=True)
class Model:
    title: str
    # What llama.cpp runs.
    gguf: Path
    # What Inglenook runs.
    ours: Path
    # The rows that are measured unless others are asked for.
    rows: tuple[str, ...] = ROWS
    long_decode_target: float = 1.3
    has_random_weights: bool = False
    # The 16-bit checkpoint that a 4-bit file was made from.
    source: Path | None = None


def prepare(name: str, binaries: Path) -> Model:
    """Returns one of NAMES, after making its files if need be, or the GGUF file at that path."""
    text_rows = (*CHAT_ROWS, *TEXT_ROWS)
    if name == "360m":
        title = "SmolLM2-360M-Instruct, 16-bit"
        return Model(title, _f16_360m(), smollm("360M"), text_rows, long_decode_target=1.5)
    if name == "1.7b":
        source = smollm("1.7B")
        file = smollm_gguf(binaries, "1.7B", "Q4_K_M")
        title = "SmolLM2-1.7B-Instruct, Q4_K_M"
        return Model(title, file, file, text_rows, long_decode_target=1.8, source=source)
    if name == "moe":
        file = _shape("moe-shape-Q4_K_M.gguf", shapes.QWEN3_MOE)
        title = "Mixture-of-experts shape, Q4_K_M"
        return Model(title, file, file, CHAT_ROWS, has_random_weights=True)
    if name == "8b":
        file = llama_8b_shape()
        rows = (*CHAT_ROWS, *START_ROWS)
        return Model("8B shape, Q4_K_M", file, file, rows, has_random_weights=True)
    file = Path(name).absolute()
    return Model(file.name, file, file)


def gemma_shape() -> Path:
    """Returns a file with sliding-window layers, which is made if need be."""
    return _shape("gemma-shape-Q4_K_M.gguf", shapes.GEMMA_3)


def llama_8b_shape() -> Path:
    return _shape("8b-shape-Q4_K_M.gguf", shapes.LLAMA_8B)


def smollm(size: str) -> Path:
    """Returns the folder of a SmolLM2 checkpoint, which is downloaded if need be."""
    return hub.download(f"HuggingFaceTB/SmolLM2-{size}-Instruct")


def smollm_gguf(binaries: Path, size: str, quantisation: str) -> Path:
    """Returns a SmolLM2 model as a GGUF file, which is made if need be."""

    def make(out: Path) -> None:
        if quantisation == "F16":
            yardstick.convert(smollm(size), out, "F16")
        else:
            quantise(binaries, smollm(size), out, quantisation)

    return _cached(f"SmolLM2-{size}-Instruct-{quantisation}.gguf", make)


def quantise(binaries: Path, source: Path, out: Path, quantisation: str = "Q4_K_M") -> None:
    """Quantises a SmolLM2 checkpoint with llama.cpp's own quantiser."""
    with tempfile.TemporaryDirectory(dir=out.parent) as folder:
        f16 = Path(folder, out.name)
        yardstick.convert(source, f16, "F16")
        command = [binaries / "llama-quantize", f16, out, quantisation, yardstick.cores()]
        result = subprocess.run(list(map(str, command)), capture_output=True)
    if result.returncode:
        raise SystemExit(
            f"llama-quantize failed:\n{result.stderr.decode(errors='replace')[-2000:]}"
        )


def _f16_360m() -> Path:
    return _cached(
        "SmolLM2-360M-Instruct-F16.gguf", lambda out: yardstick.convert(smollm("360M"), out, "F16")
    )


def _shape(name: str, shape: shapes.Shape) -> Path:
    return _cached(name, lambda out: shapes.write(shape, _f16_360m(), out))


def _cached(name: str, make: Callable[[Path], None]) -> Path:
    """Returns a file in the cache. One that is missing is made, and appears only when whole."""
    file = CACHE / name
    if not file.exists():
        print(f"Making {file}", file=sys.stderr, flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            unfinished = Path(folder, name)
            make(unfinished)
            unfinished.replace(file)
    return file
