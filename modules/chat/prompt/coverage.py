"""Works out how much of a chat's documents the model has seen, and says so in words."""

from collections import Counter
from collections.abc import Collection, Sequence

from ...store.documents import Document
from ...store.records import DocumentShare, ReadingPart, SourcePassage

# More attachments and collections than this are described together.
MAX_NAMED = 3


def document_shares(
    documents: Sequence[Document], whole: Collection[Document], passages: Sequence[SourcePassage]
) -> tuple[DocumentShare, ...]:
    """Returns a share for each attachment and each collection, or none if nothing is left out."""
    quoted: Counter[str | None] = Counter()
    for passage in passages:
        quoted[passage.document_id] += len(passage.text)
    quoted.update({document.id: document.characters for document in whole})

    groups: dict[tuple[bool, str], list[Document]] = {}
    for document in documents:
        key = (document.collection is None, document.collection or document.id)
        groups.setdefault(key, []).append(document)
    shares = tuple(
        DocumentShare(
            name=(len(group) > 1 and group[0].collection) or group[0].name,
            files=len(group),
            characters=sum(document.characters for document in group),
            seen=sum(min(quoted[document.id], document.characters) for document in group),
        )
        for group in groups.values()
    )
    return shares if any(share.seen < share.characters for share in shares) else ()


def describe_shares(shares: Sequence[DocumentShare]) -> str:
    """Returns a line such as "Saw 3% of report.pdf and all of notes.txt"."""
    if len(shares) > MAX_NAMED:
        seen = sum(share.seen for share in shares)
        characters = sum(share.characters for share in shares)
        return f"Saw {_amount(seen, characters)} of {sum(share.files for share in shares):,} files"
    *others, last = [
        f"{_amount(share.seen, share.characters)} of {share.name}"
        + (f" ({share.files:,} files)" if share.files > 1 else "")
        for share in shares
    ]
    return f"Saw {', '.join(others)} and {last}" if others else f"Saw {last}"


def describe_reading(reading: ReadingPart) -> str:
    """Returns a line such as "Read all 20 parts and took 3 notes"."""
    is_complete = reading.parts_read >= reading.parts
    amount = "all" if is_complete else f"{reading.parts_read:,} of"
    parts = "1 part" if is_complete and reading.parts == 1 else f"{amount} {reading.parts:,} parts"
    notes = {0: "no notes", 1: "1 note"}.get(len(reading.notes), f"{len(reading.notes):,} notes")
    cut = sum(note.is_cut for note in reading.notes)
    remarks = [
        f"{cut:,} cut short" if cut else "",
        "combined to fit" if reading.combined else "",
        "cut short in combining" if reading.is_combined_cut else "",
    ]
    remark = ", ".join(filter(None, remarks))
    return f"Read {parts} and took {notes}" + (f" ({remark})" if remark else "")


def _amount(seen: int, characters: int) -> str:
    if seen >= characters:
        return "all"
    if not seen:
        return "none"
    percent = 100 * seen // characters
    return f"{percent}%" if percent else "under 1%"
