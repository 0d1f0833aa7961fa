"""Indexes documents, and searches them by keywords and by embeddings together (hybrid search)."""

import logging
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..backends.embedder import BATCH, Embedder
from ..callbacks import OnProgress, Progress
from ..errors import Cancelled, InglenookError
from ..store.documents import Document, DocumentStore, Key
from ..store.records import SourcePassage
from .chunking import passages
from .text_extraction import DocumentText

log = logging.getLogger(__name__)

# How many passages each of the two searches contributes.
CANDIDATES = 30
# The constant k of reciprocal rank fusion. A smaller one trusts the top of each ranking more.
RRF_K = 10


class Index:
    """Stores documents' passages and embeddings, and ranks the passages for a question."""

    def __init__(self, store: DocumentStore, embedder: Embedder) -> None:
        self.store = store
        self._embedder = embedder
        # A prompt is built several times for one question.
        self._question_embedding = lru_cache(maxsize=4)(self._embed_question)

    def add(self, document: Document, text: DocumentText) -> Document:
        """Stores a document's passages. Keyword search finds them at once, without embeddings."""
        characters = sum(len(page) for page in text.pages)
        page_count = len(text.pages) if text.is_paged else 0
        document = replace(document, pages=page_count, characters=characters, note=text.note)
        numbered_passages = [
            (number, passage)
            for number, page in enumerate(text.pages, 1)
            for passage in passages(page)
        ]
        self.store.add(document, numbered_passages)
        return document

    def lacks_vectors(self, document: Document) -> bool:
        """Returns whether the embedding model is here, and has not embedded this document yet."""
        return document.embedder != self._embedder.name and self._embedder.folder() is not None

    def embed(
        self, document: Document, on_progress: OnProgress, cancelled: threading.Event
    ) -> None:
        """Computes and stores the embeddings of a document's passages."""
        rows = self.store.passages(document.id)
        vectors: dict[int, bytes] = {}
        for start in range(0, len(rows), BATCH):
            on_progress(Progress("Indexing", start / len(rows) or None))
            if cancelled.is_set():
                raise Cancelled("Indexing was cancelled.")
            keys, _, texts = zip(*rows[start : start + BATCH], strict=True)
            embeddings = self._embedder.embed(texts).vectors.astype("<f4")
            vectors.update(zip(keys, map(bytes, embeddings), strict=True))
        self.store.set_vectors(document.id, self._embedder.name, vectors)

    def search(
        self, documents: Sequence[Document], question: str, count: int
    ) -> list[SourcePassage]:
        """Returns the best passages, by reciprocal rank fusion of the two searches."""
        scores: Counter[Key] = Counter()
        for ranking in (
            self.by_keywords(documents, question),
            self.by_meaning(documents, question),
        ):
            scores.update({key: 10**6 // (RRF_K + rank) for rank, key in enumerate(ranking)})
        return self.store.sources([key for key, _ in scores.most_common(count)])

    def by_keywords(self, documents: Sequence[Document], question: str) -> list[Key]:
        ids = [document.id for document in documents]
        return self.store.keyword_search(ids, question, CANDIDATES)

    def by_meaning(self, documents: Sequence[Document], question: str) -> list[Key]:
        """Ranks passages by cosine similarity. Finds none if the model is absent or fails."""
        ids = [document.id for document in documents if document.embedder == self._embedder.name]
        if not self._embedder.folder():
            return []
        rows = list(self.store.vectors(ids))
        if not rows:
            return []
        try:
            query = self._question_embedding(question)
        except InglenookError as error:
            log.warning("Searching by keywords alone. %s", error)
            return []
        vectors = np.frombuffer(b"".join(data for _, data in rows), "<f4").reshape(len(rows), -1)
        best_first = np.argsort(-(vectors @ query))
        return [rows[index][0] for index in best_first[:CANDIDATES]]

    def _embed_question(self, question: str) -> NDArray[np.float32]:
        return np.asarray(self._embedder.embed([question]).vectors[0])
