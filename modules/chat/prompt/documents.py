"""Puts a chat's documents into its prompt: whole where they fit, and otherwise as passages."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from ...documents.merging import merged_by_position
from ...documents.retrieval import Retriever, quote_passages
from ...documents.selection import Selection
from ...generation.budget import DOCUMENTS_SHARE, WHOLE_DOCUMENTS_SHARE, passages_room
from ...generation.models.handle import ModelHandle
from ...store.documents import Document
from ...store.records import DocumentShare, SourcePassage
from .coverage import document_shares
from .renderer import ChatPrompt
from .request import ChatPromptRequest
from .sections import Section, context_sections

# How many passages of the documents that the model gets whole are shown as its sources.
SOURCES_FROM_WHOLE_DOCUMENTS = 3
# No tokenizer does better, so a longer text need not be counted.
MAX_CHARACTERS_PER_TOKEN = 8
INTRODUCTION = "Answer from these passages, where they help:"
QUESTION_LABEL = "Question: "
CUT_SHORT = "The pages or sections that the question names go on, but the rest does not fit here."


@dataclass(frozen=True)
class RetrievedContext:
    """What retrieval adds to a prompt."""

    # One for each document that the model gets whole, and one for the passages of the others.
    sections: Sequence[Section] = ()
    sources: tuple[SourcePassage, ...] = ()
    shares: tuple[DocumentShare, ...] = ()
    # What the passages leave of their room. The history does not get it, or a change in their
    # size would move the cut line, and make the model read the whole chat again.
    unused_tokens: int = 0


@dataclass(frozen=True)
class _Quotation:
    """The text that opens the question, its length, and the passages in it."""

    text: str
    tokens: int
    passages: Sequence[SourcePassage]
    # How many passages those were before neighbours were joined.
    count: int


def retrieve_context(
    retriever: Retriever,
    documents: Sequence[Document],
    request: ChatPromptRequest,
    model: ModelHandle,
    scale: float,
) -> RetrievedContext:
    """Chooses what the model gets of the documents, within `scale` of their budget."""
    questions = [turn.text for turn in request.turns if turn.role == "user"]
    if not documents or not questions:
        return RetrievedContext()
    context_length = model.info.context_length * scale

    room = context_length * DOCUMENTS_SHARE
    whole, used = _whole_documents(retriever, documents, model, int(room))
    if len(whole) < len(documents):
        smaller_room = int(context_length * WHOLE_DOCUMENTS_SHARE)
        whole, used = _whole_documents(retriever, documents, model, smaller_room)

    available = int(room) - used
    usual_room = 0
    if len(whole) < len(documents):
        usual_room = passages_room(available, _rest_bytes(request))
    if request.stops_at_passages:
        opening = INTRODUCTION if len(whole) < len(documents) else ""
        quotation = _Quotation(opening, model.count_tokens(opening), (), 0)
        from_whole: list[SourcePassage] = []
    else:
        max_characters = available * MAX_CHARACTERS_PER_TOKEN
        selection = retriever.select(documents, questions, max_characters, list(whole))
        quotation = _fill(selection, questions[-1], usual_room, available, model)
        from_whole = retriever.highlights(list(whole), questions, SOURCES_FROM_WHOLE_DOCUMENTS)

    sections = [Section("documents", text) for text in whole.values()]
    if quotation.text:
        sections.append(Section("passages", quotation.text, is_in_question=True))
    return RetrievedContext(
        sections,
        sources=(*quotation.passages, *from_whole),
        shares=document_shares(documents, whole, quotation.passages),
        unused_tokens=max(usual_room - quotation.tokens, 0),
    )


def before_passages(prompt: ChatPrompt, model: ModelHandle) -> ChatPrompt:
    """Returns the start of a prompt that is the same whichever passages are found."""
    text, introduction, _ = prompt.text.rpartition(INTRODUCTION)
    if not (prompt.shares and introduction):
        return prompt
    prompt_input = replace(prompt.prompt_input, text=text + introduction)
    return replace(prompt, prompt_input=prompt_input, tokens=model.encode(prompt_input))


def _rest_bytes(request: ChatPromptRequest) -> int:
    """Returns about how much the chat itself takes: its history, instructions and character."""
    sections = context_sections(request.context, lore=(), is_script=False)
    texts = [*(turn.text for turn in request.turns), *(section.text for section in sections)]
    return sum(len(text.encode()) for text in texts)


def _fill(
    selection: Selection, question: str, usual_room: int, available: int, model: ModelHandle
) -> _Quotation:
    """Fills the usual room. Pages and sections that were asked for may take all that is there."""
    asked = selection.asked_count
    if asked:
        quotation = _quote_within(selection, available, model, most=asked)
        if quotation.tokens >= usual_room or quotation.count < asked:
            return quotation
    quotation = _quote_within(selection, usual_room, model, len(selection.passages), max(asked, 1))
    # In a small context, even one passage may be too long.
    is_too_long = quotation.count and not asked and quotation.tokens > usual_room
    shorter = selection.halved(question) if is_too_long else None
    return _fill(shorter, question, usual_room, available, model) if shorter else quotation


def _quote_within(
    selection: Selection, room: int, model: ModelHandle, most: int, least: int = 1
) -> _Quotation:
    """Quotes as many of the first `most` passages as fit, and at any rate `least` of them."""
    sizes = list(accumulate(len(passage.text) for _, passage in selection.passages[:most]))
    count = min(max(bisect_right(sizes, room * MAX_CHARACTERS_PER_TOKEN), least), len(sizes))
    while True:
        quotation = _quote(selection, count, model)
        if quotation.tokens <= room or count <= least:
            return quotation
        # Counting is the costly part, so this goes straight to what should fit.
        fitting = bisect_right(sizes, sizes[count - 1] * room / quotation.tokens)
        count = max(fitting, least)


def _quote(selection: Selection, count: int, model: ModelHandle) -> _Quotation:
    passages = merged_by_position(selection.passages[:count])
    paragraphs = [INTRODUCTION, quote_passages(passages)] if passages else []
    paragraphs += [f"({note})" for note in selection.notes]
    if count < selection.asked_count:
        paragraphs.append(f"({CUT_SHORT})")
    if not paragraphs:
        return _Quotation("", 0, (), 0)
    text = "\n\n".join([*paragraphs, QUESTION_LABEL])
    return _Quotation(text, model.count_tokens(text), passages, count)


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
