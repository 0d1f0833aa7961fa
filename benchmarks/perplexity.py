"""Perplexity on the reference that comes with Python, scored as llama-perplexity scores it.

That is the second half of each window, so that every scored token has some context.
"""

import re
import struct
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch

from modules.engine.core.loaded_model import LoadedModel
from modules.engine.runners.base import StepInput

from . import yardstick

WINDOW = 512
SCORED = WINDOW // 2
# A little more than a window takes.
EXCERPT_CHARACTERS = 5 * WINDOW
# llama-perplexity's file of logits starts with a mark, the window, the vocabulary's size and the
# number of windows. Their tokens follow.
LOGITS_HEADER = struct.Struct("=8siii")

Windows = list[list[int]]


def text(windows: int) -> str:
    """Returns evenly spaced excerpts of the reference, enough to fill this many windows."""
    reference = "\n".join(dict.fromkeys(topics.values()))
    starts = np.linspace(0, len(reference) - EXCERPT_CHARACTERS, windows, dtype=int)
    return "\n".join(reference[start : start + EXCERPT_CHARACTERS] for start in starts)


def windows_for(model: LoadedModel, count: int) -> Windows:
    tokens = model.tokenizer.encode(text(count), add_special_tokens=True)
    starts = range(0, len(tokens) - WINDOW + 1, WINDOW)
    return [tokens[start : start + WINDOW] for start in starts[:count]]


def of(model: LoadedModel, windows: Windows) -> float:
    """Returns a model's perplexity on Inglenook's engine."""
    # If the tokenizer starts a text with a BOS token, that replaces each window's first token.
    bos = model.tokenizer.encode("", add_special_tokens=True)[:1]
    losses = []
    for window in windows:
        tokens = bos + window[len(bos) :]
        [logits] = model.runner.run([StepInput(model.runner.new_cache(), tokens, SCORED)])
        predicted = torch.from_numpy(logits[:-1])
        actual = torch.tensor(tokens[-len(predicted) :])
        losses.append(float(torch.nn.functional.cross_entropy(predicted, actual)))
    return float(np.exp(np.mean(losses)))


def on_llama_cpp(binaries: Path, file: Path, count: int) -> tuple[float, Windows]:
    """Returns a GGUF file's perplexity on llama.cpp, and the very tokens that it was scored on."""
    with tempfile.TemporaryDirectory() as folder:
        return save_logits(binaries, file, count, Path(folder, "logits"), yardstick.cores())


def save_logits(
    binaries: Path, file: Path, count: int, logits_file: Path, threads: int
) -> tuple[float, Windows]:
    """Is like `on_llama_cpp`, and keeps the logits for measuring a KL divergence from."""
    text_file = logits_file.with_name("text.txt")
    text_file.write_bytes(text(max(count, 2)).encode())  # it refuses a shorter text
    flags: list[object] = ["--chunks", count, "--file", text_file, "--save-all-logits", logits_file]
    [estimate] = llama_perplexity(binaries, file, threads, flags, ["Final estimate: PPL ="])
    with logits_file.open("rb") as saved:
        _, length, _, scored_windows = LOGITS_HEADER.unpack(saved.read(LOGITS_HEADER.size))
        tokens = np.fromfile(saved, np.int32, scored_windows * length)
    return estimate, tokens.reshape(-1, length).tolist()


def llama_perplexity(
    binaries: Path, file: Path, threads: int, flags: list[object], labels: list[str]
) -> list[float]:
    """Runs llama-perplexity, and returns the number that it prints after each label."""
    command: list[object] = [binaries / "llama-perplexity", "--model", file, "--device", "none"]
    command += ["--threads", threads, "--ctx-size", WINDOW, *flags]
    result = subprocess.run(list(map(str, command)), capture_output=True)
    output = " ".join((result.stdout + result.stderr).decode(errors="replace").split())
    found = [re.search(rf"{re.escape(label)} (-?[\d.]+)", output) for label in labels]
    if not all(found):
        raise SystemExit(f"llama-perplexity gave no estimate for {file}:\n{output[-2000:]}")
    return [float(match[1]) for match in found if match]
