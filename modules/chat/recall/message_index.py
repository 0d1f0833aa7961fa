"""Keeps a long chat's messages in the documents' index, each as a hidden document."""

import hashlib
import logging
import threading
from collections.abc import Mapping, Sequence

from ...documents.chunking import passages
from ...documents.index import Index
from ...documents.text_extraction import DocumentText
from ...jobs import Job
from ...owners import Owner
from ...store.chats import ChatStore
from ...store.documents import MESSAGE_PREFIX, Document
from ...store.records import TEMPORARY_PREFIX

log = logging.getLogger(__name__)

# In characters. A passage is one or two sentences, so that many fit in a small room.
MAX_PASSAGE_LENGTH = 180
MIN_PASSAGE_LENGTH = 60
# How many messages one transaction stores. Other threads use the database in between.
BATCH_SIZE = 100


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def passages_of(text: str) -> list[str]:
    """Returns a message's passages, as they are indexed."""
    return list(passages(text, MAX_PASSAGE_LENGTH, MIN_PASSAGE_LENGTH))


class MessageEmbeddingJob(Job):
    """Makes the vectors that a chat's indexed messages lack."""

    def __init__(self, index: Index, documents: Sequence[Document]) -> None:
        super().__init__()
        self._index = index
        self._documents = documents

    def run(self) -> None:
        for document in self._documents:
            self._index.embed(document, self.report, self.cancelled)

    def finish(self) -> None:
        self._documents = ()  # a job that has failed is kept
        if self.error and not self.cancelled.is_set():
            log.warning("Old messages are searched by keywords alone. %s", self.error)


class MessageIndex:
    """Indexes each message once. The database drops its document when it changes or goes."""

    def __init__(self, index: Index, chats: ChatStore) -> None:
        self._index = index
        self._chats = chats
        self._lock = threading.Lock()
        # By chat. A job that has failed stays, so that it is not tried again for each message.
        self._jobs: dict[str, MessageEmbeddingJob] = {}

    def documents(
        self, owner: Owner, chat_id: str, texts: Mapping[int, str]
    ) -> dict[int, Document]:
        """Returns the documents of these texts, both by their messages' ids.

        New ones are indexed for keywords at once, and embedded in the background.
        """
        with self._lock:
            stored = {document.id: document for document in self._index.store.of_messages(chat_id)}
            documents = {}
            new_ids = []
            for message_id, text in texts.items():
                document = stored.get(_document_id(chat_id, message_id, text))
                if document:
                    documents[message_id] = document
                else:
                    new_ids.append(message_id)
            # An extension's history hook may give a message another text each time.
            outdated = {document.message_id: document for document in stored.values()}
            for message_id in new_ids:
                if message_id in outdated:
                    self._index.store.remove(outdated[message_id].id)
            for start in range(0, len(new_ids), BATCH_SIZE):
                batch = {key: texts[key] for key in new_ids[start : start + BATCH_SIZE]}
                documents |= self._add(owner, chat_id, batch)
            self._embed_if_needed(chat_id, list(documents.values()))
        return documents

    def job(self, chat_id: str) -> Job | None:
        """Returns the job that is embedding a chat's messages, or that has failed to."""
        return self._jobs.get(chat_id)

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.cancel()

    def _add(self, owner: Owner, chat_id: str, texts: Mapping[int, str]) -> dict[int, Document]:
        """Indexes messages, unless they have been deleted meanwhile or are still being written."""
        added = {}
        with self._chats.opened(owner, chat_id) as (_, tree):
            for message in tree.messages(list(texts), traces=False):
                if message.state == "streaming":
                    continue
                text = texts[message.id]
                document_id = _document_id(chat_id, message.id, text)
                document = Document(document_id, owner, "", chat_id=chat_id, message_id=message.id)
                pages = tuple(passages_of(text))
                added[message.id] = self._index.add(document, DocumentText(pages))
        return added

    def _embed_if_needed(self, chat_id: str, documents: Sequence[Document]) -> None:
        if chat_id in self._jobs:
            return
        lacking = self._index.lacking_vectors(documents)
        if lacking:
            job = MessageEmbeddingJob(self._index, lacking)
            self._jobs[chat_id] = job
            job.start(lambda _: self._forget_unless_failed(chat_id))

    def _forget_unless_failed(self, chat_id: str) -> None:
        if not self._jobs[chat_id].error:
            del self._jobs[chat_id]


def _document_id(chat_id: str, message_id: int, text: str) -> str:
    """Returns an id that changes with the text, and that says which database the chat is in."""
    prefix = TEMPORARY_PREFIX if chat_id.startswith(TEMPORARY_PREFIX) else ""
    return f"{prefix}{MESSAGE_PREFIX}{message_id}-{text_digest(text)}"
