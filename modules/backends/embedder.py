"""The web process's end of the embedding worker, which starts when it is first needed."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.worker.embedding_messages import Embed
from ..engine.worker.messages import Load
from ..errors import Cancelled, GenerationFailed
from ..settings import Settings
from ..workers.client import ENGINE, WorkerClient, WorkerExited, WorkerLimits
from .embedding_models import SEARCH_SHARES, EmbeddingModels
from .fair_lock import FairLock

# A batch has at most this many texts and characters. Other callers get a turn between two.
BATCH = 32
BATCH_CHARACTERS = 32_000
# For each batch, with the load of its model.
LIMITS = WorkerLimits(seconds=600, frozen_seconds=15)


@dataclass(frozen=True)
class Embedded:
    """One embedding for each text, and the number of tokens in all of the texts."""

    vectors: NDArray[np.float32]
    tokens: int


class Embedder:
    """Embeds texts, in a worker process."""

    def __init__(self, settings: Settings) -> None:
        self.models = EmbeddingModels(settings)
        self.name = self.models.for_api
        self._settings = settings
        self._lock = FairLock()
        self._is_closed = False
        self._worker: WorkerClient | None = None

    def embed(
        self,
        texts: Sequence[str],
        cancelled: threading.Event | None = None,
        model: str | None = None,
    ) -> Embedded:
        """Returns unit vectors, by the APIs' model unless another is named.

        Raises Cancelled before the next batch once `cancelled` is set.
        """
        sums: dict[int, NDArray[np.float32]] = {}
        tokens = 0
        for batch in _batches(texts):
            with self._lock.hold(cancelled or threading.Event()):
                folder = self.models.fetch(model or self.name)
                vectors, batch_tokens = self._request(Embed(folder, [piece for _, piece in batch]))
            for (index, _), vector in zip(batch, vectors, strict=True):
                sums[index] = sums.get(index, 0) + vector
            tokens += batch_tokens
        matrix = np.stack(list(sums.values()))
        lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
        return Embedded(matrix / np.maximum(lengths, np.finfo(np.float32).tiny), tokens)

    def embed_jointly(self, texts: Sequence[str], models: Sequence[str]) -> NDArray[np.float32]:
        """Returns the models' vectors side by side, so that a cosine is a mean of theirs."""
        shares = np.array([SEARCH_SHARES.get(model, 1) for model in models], np.float32)
        parts = [
            np.sqrt(share) * self.embed(texts, model=model).vectors
            for model, share in zip(models, shares / shares.sum(), strict=True)
        ]
        return np.hstack(parts)

    def close(self) -> None:
        """Ends the worker for good, and so all work that is running or waiting."""
        self._is_closed = True
        worker = self._worker
        if worker:
            worker.kill()
            with self._lock.hold(threading.Event()):
                worker.reap()

    def _request(self, request: Embed) -> Any:
        try:
            return self._ensure_worker(request.folder).request(request)
        except WorkerExited as exit_reason:
            self._raise_if_closed()
            raise GenerationFailed(
                f"The embedding model's process {exit_reason}. Try again."
            ) from None

    def _ensure_worker(self, folder: Path) -> WorkerClient:
        if not (self._worker and self._worker.alive):
            self._raise_if_closed()
            settings = self._settings
            self._worker = WorkerClient(f"{ENGINE}.worker.embeddings", settings.scratch, LIMITS)
            self._worker.request(Load(folder, settings.load, self._worker.scratch))
        return self._worker

    def _raise_if_closed(self) -> None:
        if self._is_closed:
            raise Cancelled("The server is stopping.")


def _batches(texts: Sequence[str]) -> Iterator[list[tuple[int, str]]]:
    """Yields batches of pieces, each with the index of its text."""
    batch: list[tuple[int, str]] = []
    characters = 0
    for index, text in enumerate(texts):
        for piece in _pieces(text):
            if len(batch) == BATCH or characters + len(piece) > BATCH_CHARACTERS:
                yield batch
                batch = []
                characters = 0
            batch.append((index, piece))
            characters += len(piece)
    if batch:
        yield batch


def _pieces(text: str) -> Iterator[str]:
    """Cuts a text that is too long for one batch, between two words if possible."""
    start = 0
    while len(text) - start > BATCH_CHARACTERS:
        limit = start + BATCH_CHARACTERS
        space = text.rfind(" ", start + BATCH_CHARACTERS // 2, limit)
        end = limit if space == -1 else space
        yield text[start:end]
        start = end
    yield text[start:]
