"""Finds the passages on the pages, and in the sections, that a question names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ..store.documents import Document, Key, Place
from ..store.words import searchable
from .page_numbers import PageRange, page_ranges
from .section_names import Titles, asked_sections, mentioned_sections

# Returns the places of a document's passages, by its id.
PlacesOf = Callable[[str], list[Place]]

# "Page 3" of a whole collection would be mostly noise.
MAX_DOCUMENTS = 3
# A shorter file name, without its suffix, is in too many questions by chance.
MIN_STEM_LENGTH = 3


@dataclass
class References:
    """What a question names in its documents. The passages are in reading order."""

    # The pages and sections that it asks for.
    asked: list[Key] = field(default_factory=list)
    # The sections whose titles merely occur in it.
    mentioned: list[Key] = field(default_factory=list)
    # What the question before it asked for, if it may be a follow-up.
    followed_up: list[Key] = field(default_factory=list)
    # What the model should know about pages that cannot be given.
    notes: list[str] = field(default_factory=list)


def find_references(
    places_of: PlacesOf, documents: Sequence[Document], question: str
) -> References:
    """Looks in the documents that the question names, or else in the first few with a match."""
    ranges = page_ranges(question)
    references = References()
    matches = 0
    documents = _named_documents(documents, question) or documents
    for document in documents:
        places = places_of(document.id)
        sections = _sections(places)
        pages = {page for each in ranges for page in each.within(document.pages)}
        asked = _keys(places, pages, asked_sections(question, sections))
        mentioned = _keys(places, set(), mentioned_sections(question, sections))
        references.asked += asked
        references.mentioned += mentioned
        references.notes += _empty_page_notes(document, pages, places)
        matches += bool(asked or pages)
        if matches == MAX_DOCUMENTS:
            break
    if ranges and documents:
        references.notes += _missing_page_notes(documents, ranges)
    return references


def _named_documents(documents: Sequence[Document], question: str) -> list[Document]:
    """Returns the documents whose whole names are in the question, or else their stems."""
    words = f" {searchable(question)} "
    by_name = [each for each in documents if f" {searchable(each.name)} " in words]
    stems = [searchable(PurePosixPath(each.name).stem) for each in documents]
    return by_name or [
        document
        for document, stem in zip(documents, stems, strict=True)
        if len(stem) >= MIN_STEM_LENGTH and f" {stem} " in words
    ]


def _sections(places: Sequence[Place]) -> list[Titles]:
    paths = dict.fromkeys(place.headings for place in places)
    return list(dict.fromkeys(path[:depth] for path in paths for depth in range(1, len(path) + 1)))


def _keys(places: Sequence[Place], pages: set[int], sections: Sequence[Titles]) -> list[Key]:
    wanted = set(sections)
    return [
        key
        for key, page, path in places
        if page in pages or any(path[:depth] in wanted for depth in range(1, len(path) + 1))
    ]


def _empty_page_notes(document: Document, pages: set[int], places: Sequence[Place]) -> list[str]:
    empty = sorted(pages - {place.page for place in places})
    if not empty:
        return []
    others = f", nor on {len(empty) - 1} more of those asked for" if len(empty) > 1 else ""
    return [f"{document.name} has no readable text on page {empty[0]}{others}."]


def _missing_page_notes(documents: Sequence[Document], ranges: Sequence[PageRange]) -> list[str]:
    longest = max(documents, key=lambda document: document.pages)
    if not longest.pages:
        subject = f"{longest.name} has" if len(documents) == 1 else "The documents have"
        return [f"{subject} no page numbers."]
    missing = list(filter(None, (each.beyond(longest.pages) for each in ranges)))
    if not missing:
        return []
    return [f"{longest.name} ends at page {longest.pages}, and has no {' or '.join(missing)}."]
