"""The background jobs that read, store and embed a document."""

import contextlib
import threading

from ..errors import AlreadyExists, InglenookError
from ..jobs import Job
from ..store.documents import Document
from .index import Index
from .reading import read_document
from .text_extraction import DocumentText


class EmbeddingJob(Job):
    """Makes the vectors that a stored document lacks. Unstarted, it describes an idle document."""

    def __init__(self, index: Index, document: Document) -> None:
        super().__init__()
        self.document = document
        self.embedding_problem: str | None = None
        # The text of an upload whose name is taken in its collection, until the user decides.
        self.revision: DocumentText | None = None
        self._index = index

    @property
    def note(self) -> str | None:
        """What the user should know about the document."""
        return " ".join(filter(None, [self.document.note, self.embedding_problem])) or None

    def run(self) -> None:
        try:
            if self._index.lacks_vectors(self.document):
                self._index.embed(self.document, self.report, self.cancelled)
        except InglenookError as error:
            self.embedding_problem = f"It is searched by keywords alone. {error}"


class UploadJob(EmbeddingJob):
    """Extracts a new file's text and stores it, before making its vectors."""

    def __init__(
        self, index: Index, document: Document, data: bytes, collections_lock: threading.Lock
    ) -> None:
        super().__init__(index, document)
        self._data = data
        self._lock = collections_lock if document.collection else contextlib.nullcontext()

    def run(self) -> None:
        text = read_document(self._data, self.document.name, self.report, self.cancelled)
        store = self._index.store
        with self._lock:
            new = self.document
            namesakes = store.namesakes(new)
            if any(store.pages(old) == text.pages for old in namesakes):
                raise AlreadyExists(f"{new.name} is in {new.collection} already.")
            if namesakes:
                self.revision = text
                return
            self.document = self._index.add(new, text)
        if self.cancelled.is_set():
            store.remove(self.document.id)
        super().run()

    def finish(self) -> None:
        self._data = b""  # a job with an error or a revision is kept, and the file may be large
