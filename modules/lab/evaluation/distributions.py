"""Keeps the reference's distributions after it is unloaded, and measures others against them."""

import tempfile
from pathlib import Path

import numpy as np

from ...callbacks import TokenScores
from ...errors import StorageFailed

# A distribution is kept as this many of its likeliest tokens. llama.cpp can report no whole ones.
TOP_TOKENS = 1000
# What the tokens beyond those are taken to have at the least, since sums of floats are rounded.
MIN_UNLISTED = 1e-7
ENTRY = np.dtype([("id", np.int32), ("logprob", np.float32)])


def kl_divergence(reference: np.ndarray, other: np.ndarray) -> float:
    """Returns KL(reference, other) in nats, from two lists of ENTRY.

    The tokens that are not on both lists count as one outcome, which can only lower the result.
    """
    _, *shared = np.intersect1d(reference["id"], other["id"], True, return_indices=True)
    p, q = map(_outcomes, (reference, other), shared)
    # Written this way, no term is negative, and rounding errors in the totals cancel out.
    return float(np.sum(p * np.log(p / q) - p + q))


def _outcomes(entries: np.ndarray, shared: np.ndarray) -> np.ndarray:
    probs = np.exp(entries["logprob"].astype(np.float64).clip(min=-700))
    rest = max(1 - probs.sum(), MIN_UNLISTED) + np.delete(probs, shared).sum()
    return np.append(probs[shared], rest)


def entries_of(scores: TokenScores) -> np.ndarray:
    entries = np.empty(scores.top_ids.shape, ENTRY)
    entries["id"] = scores.top_ids
    entries["logprob"] = scores.top_logprobs
    return entries


class ReferenceDistributions:
    """A row for each scored token, in a file that goes with the process, however that ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._width = 0
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error) from None

    def write(self, position: int, scores: TokenScores) -> None:
        """Saves the rows from `position` on."""
        self._width = scores.top_ids.shape[1]
        try:
            self._file.seek(position * self._width * ENTRY.itemsize)
            entries_of(scores).tofile(self._file)
        except OSError as error:
            raise self._failure(error) from None

    def divergences(self, position: int, scores: TokenScores) -> list[float]:
        """Returns the KL divergence of each of another model's rows from `position` on."""
        row_bytes = self._width * ENTRY.itemsize
        self._file.seek(position * row_bytes)
        saved = np.frombuffer(self._file.read(len(scores.ids) * row_bytes), ENTRY)
        return list(map(kl_divergence, saved.reshape(-1, self._width), entries_of(scores)))

    def close(self) -> None:
        self._file.close()

    def _failure(self, error: OSError) -> StorageFailed:
        return StorageFailed(
            f"The reference's probabilities cannot be saved in {self._folder}: "
            f"{error.strerror or 'the disk is full'}. Score fewer tokens, or free some space."
        )
