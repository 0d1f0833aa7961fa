"""Embeds a passage sentence by sentence, and compares the result with a question.

One vector for a whole passage blurs the one sentence in it that answers a question.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .chunking import passages

# In characters. A piece is a short paragraph, or one or two sentences.
MAX_PIECE_LENGTH = 260
MIN_PIECE_LENGTH = 60
STORED_TYPE = "<f2"
# Release 0.1.0 stored one vector for each passage, under the model's bare name.
OLD_STORED_TYPE = "<f4"


def vectors_name(models: Sequence[str]) -> str:
    """Returns what a document records of vectors that these models have made in this way."""
    return f"{' and '.join(models)}, by sentence"


def stored_types(models: Sequence[str]) -> dict[str, str]:
    """Returns the kinds of stored vectors that these models' can be compared with, by name."""
    types = {vectors_name(models): STORED_TYPE}
    if len(models) == 1:
        types[models[0]] = OLD_STORED_TYPE
    return types


def pieces_of(passage: str) -> list[str]:
    pieces = passages(passage, MAX_PIECE_LENGTH, MIN_PIECE_LENGTH)
    return [piece for piece in pieces if piece.strip()] or [passage]


def pack(pieces: Sequence[str], vectors: NDArray[np.float32]) -> bytes:
    """Returns a passage's stored form: the mean of its pieces' vectors, and then each of those."""
    if len(pieces) > 1:
        mean = np.array([len(piece) for piece in pieces]) @ vectors
        vectors = np.vstack([mean / (np.linalg.norm(mean) or 1), vectors])
    return vectors.astype(STORED_TYPE).tobytes()


def similarities(
    packed: Sequence[bytes], stored_type: DTypeLike, question: NDArray[np.float32]
) -> list[float]:
    """Returns for each passage the average of two cosines: its mean's, and its best piece's."""
    matrix = np.frombuffer(b"".join(packed), stored_type).reshape(-1, len(question))
    cosines = matrix.astype(np.float32) @ question
    counts = np.array([len(data) for data in packed]) // matrix[0].nbytes
    starts = np.cumsum(counts) - counts
    of_means = cosines[starts]
    cosines[starts[counts > 1]] = -1
    return list(((of_means + np.maximum.reduceat(cosines, starts)) / 2).tolist())
