"""Puts a chat's documents into its prompt: whole where they fit, and otherwise as passages."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...documents.retrieval import Retriever, quote_passages
from ...generation.budget import DOCUMENTS_SHARE, WHOLE_DOCUMENTS_SHARE
from ...generation.models.handle import ModelHandle
from ...store.documents import Document
from ...store.records import DocumentShare, SourcePassage
from .coverage import document_shares
from .sections import Section
from .turns import Turn

# How many passages of the documents that the model gets whole are shown as its sources.
SOURCES_FROM_WHOLE_DOCUMENTS = 3
# No tokenizer does better, so a longer text need not be counted.
MAX_CHARACTERS_PER_TOKEN = 8
BEFORE_QUESTION = "Answer from these passages, where they help:\n\n{passages}\n\nQuestion: "


@dataclass(frozen=True)
class RetrievedContext:
    """What retrieval adds to a prompt."""

    # One for each document that the model gets whole, and one for the passages of the others.
    sections: Sequence[Section] = ()
    sources: tuple[SourcePassage, ...] = ()
    shares: tuple[DocumentShare, ...] = ()


def retrieve_context(
    retriever: Retriever,
    documents: Sequence[Document],
    turns: Sequence[Turn],
    model: ModelHandle,
    scale: float,
) -> RetrievedContext:
    """Chooses what the model gets of the documents, within `scale` of their budget."""
    questions = [turn.text for turn in turns if turn.role == "user"]
    if not documents or not questions:
        return RetrievedContext()
    context_length = model.info.context_length * scale

    room = context_length * DOCUMENTS_SHARE
    whole, used = _whole_documents(retriever, documents, model, int(room))
    if len(whole) < len(documents):
        smaller_room = int(context_length * WHOLE_DOCUMENTS_SHARE)
        whole, used = _whole_documents(retriever, documents, model, smaller_room)

    searched = [document for document in documents if document not in whole]
    passages = retriever.retrieve(searched, questions)
    while len(passages) > 1 and used + model.count_tokens(quote_passages(passages)) > room:
        passages.pop()
    sections = [Section("documents", text) for text in whole.values()]
    if passages:
        text = BEFORE_QUESTION.format(passages=quote_passages(passages))
        sections.append(Section("passages", text, is_in_question=True))

    from_whole = retriever.retrieve(list(whole), questions)[:SOURCES_FROM_WHOLE_DOCUMENTS]
    shares = document_shares(documents, whole, passages)
    return RetrievedContext(sections, (*passages, *from_whole), shares)


def _whole_documents(
    retriever: Retriever, documents: Sequence[Document], model: ModelHandle, room: int
) -> tuple[dict[Document, str], int]:
    """Returns the texts of the smallest documents, as many as fit, and the tokens they take."""
    texts = {}
    used = 0
    for document in sorted(documents, key=lambda document: document.characters):
        if document.characters > (room - used) * MAX_CHARACTERS_PER_TOKEN:
            break
        text = _full_text(document, retriever.store.pages(document))
        tokens = model.count_tokens(text)
        if tokens > room - used:
            break
        texts[document] = text
        used += tokens
    return texts, used


def _full_text(document: Document, pages: Sequence[str]) -> str:
    if document.pages > 1:
        pages = [f"(Page {number})\n{page.strip()}" for number, page in enumerate(pages, 1)]
    return "\n\n".join([f"The file {document.name}:", *pages]).strip()
