"""Extracts a file's text, page by page, and its headings.

A format is recognised by the file's content or suffix, and its parser is imported only when needed.
"""

import io
import logging
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..callbacks import OnProgress, Progress
from ..errors import BadInput, summarise
from ..library.files import MEGABYTE, detect_and_decode
from ..store.records import Heading
from .headings import (
    heading,
    is_markdown,
    markdown_headings,
    pdf_headings,
    word_level,
    word_style_levels,
)
from .html_text import read_html

MAX_MEGABYTES = 100
MAX_CHARACTERS = 10_000_000
# Each tag of a DOCX file takes a few hundred bytes once it is parsed.
MAX_TAGS = 5_000_000
# Office keeps encrypted files, and those of before 2007, in this container.
OLE_SIGNATURE = bytes.fromhex("d0cf11e0")
WORD_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# These hold deleted text, a paragraph's tab stops, and the second copy of a text box.
WORD_HIDDEN_TAGS = ("del", "moveFrom", "pPr", "Fallback")
PARAGRAPH_BREAK = "\n\n"


@dataclass(frozen=True)
class DocumentText:
    """The text of a document. A format without pages gives one page."""

    pages: tuple[str, ...]
    is_paged: bool = False
    # What the user should know about the extraction, such as that some pages are scans.
    note: str | None = None
    # None where they were not looked for.
    headings: tuple[Heading, ...] | None = ()


def is_pdf(data: bytes, name: str) -> bool:
    return data[:1024].lstrip().startswith(b"%PDF-") or name.lower().endswith(".pdf")


def read_text(data: bytes, name: str, on_progress: OnProgress = lambda _: None) -> DocumentText:
    """Returns the text of a PDF, DOCX, HTML or text file. Raises BadInput if it has none."""
    try:
        if is_pdf(data, name):
            text = _pdf(data, name, on_progress)
        elif data.startswith((b"PK\3\4", OLE_SIGNATURE)) or name.lower().endswith(".docx"):
            text = _docx(data, name)
        else:
            text = _text_file(data, name)
    except BadInput:
        raise
    except Exception as error:  # a parser can fail in any way
        raise BadInput(f"{name} is damaged ({summarise(error)}). Save or copy it again.") from None
    if sum(map(len, text.pages)) > MAX_CHARACTERS:
        raise _too_long(name)
    if not any(page.strip() for page in text.pages):
        raise BadInput(f"{name} holds no text.")
    return text


def _too_long(name: str) -> BadInput:
    return BadInput(
        f"{name} has more text than the limit of {MAX_CHARACTERS:,} characters. Split it."
    )


def _text_file(data: bytes, name: str) -> DocumentText:
    decoded = detect_and_decode(data, name)
    page = decoded.text
    headings: tuple[Heading, ...] = ()
    if name.lower().endswith((".html", ".htm", ".xhtml")):
        page, headings = read_html(page)
    elif is_markdown(name) and len(page) <= MAX_CHARACTERS:
        headings = markdown_headings(page)
    return DocumentText((page,), note=decoded.note, headings=headings)


def _pdf(data: bytes, name: str, on_progress: OnProgress) -> DocumentText:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = pypdf.PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise BadInput(f"{name} is encrypted. Save a copy without a password.")
    pages = []
    length = 0
    for number, page in enumerate(reader.pages):
        on_progress(Progress("Reading", number / len(reader.pages)))
        pages.append(page.extract_text().encode(errors="replace").decode().replace("\0", ""))
        length += len(pages[-1])
        if length > MAX_CHARACTERS:
            raise _too_long(name)
    blank = [page for page, text in zip(reader.pages, pages, strict=True) if not text.strip()]
    scanned = sum(bool(page.images) for page in blank)
    if scanned and len(blank) == len(pages):
        raise BadInput(f"{name} is a scan, with no text in it. Run it through OCR first.")
    note = f"{scanned} of its {len(pages)} pages are scans, which are not read."
    return DocumentText(tuple(pages), True, note if scanned else None, pdf_headings(reader, pages))


def _docx(data: bytes, name: str) -> DocumentText:
    import docx

    if data.startswith(OLE_SIGNATURE):
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        problem = "is encrypted" if is_encrypted else "is in an old format of Office"
        raise BadInput(f"{name} {problem}. Save a copy as DOCX, without a password.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(entry.startswith("word/") for entry in archive.namelist()):
            raise BadInput(f"{name} is not text, HTML, PDF or DOCX.")
        if sum(entry.file_size for entry in archive.infolist()) > 4 * MAX_MEGABYTES * MEGABYTE:
            raise _too_long(name)
        tags = 0
        for chunk in _xml_chunks(archive):
            tags += chunk.count(b"<")
            if tags > MAX_TAGS:
                raise BadInput(
                    f"{name} has more markup than the limit of {MAX_TAGS:,} tags. Split it."
                )
    return _word_document(docx.Document(io.BytesIO(data)))


def _word_document(document: Any) -> DocumentText:
    from docx.oxml.text.paragraph import CT_P

    style_levels = word_style_levels(document.styles.element)
    texts = []
    headings = []
    offset = 0
    for tag, block in _find_outermost(document.element, "p", "tbl"):
        text = _word_block(tag, block)
        level = word_level(block, style_levels) if isinstance(block, CT_P) else 0
        if level:
            headings.append(heading(1, offset, level, text))
        if text:
            texts.append(text)
            offset += len(text) + len(PARAGRAPH_BREAK)
    return DocumentText((PARAGRAPH_BREAK.join(texts),), headings=tuple(headings))


def _xml_chunks(archive: zipfile.ZipFile) -> Iterator[bytes]:
    for entry in archive.infolist():
        if entry.filename.endswith((".xml", ".rels")):
            with archive.open(entry) as part:
                yield from iter(partial(part.read, MEGABYTE), b"")


def _word_blocks(container: Any) -> Iterator[str]:
    """Yields the text of each paragraph and table inside an element of a DOCX file."""
    for tag, block in _find_outermost(container, "p", "tbl"):
        yield _word_block(tag, block)


def _word_block(tag: str, block: Any) -> str:
    """Returns the text of a paragraph or a table."""
    if tag == "tbl":
        lines = []
        for _, row in _find_outermost(block, "tr"):
            cells = [" ".join(_word_blocks(cell)) for _, cell in _find_outermost(row, "tc")]
            lines.append(" | ".join(cells))
        return "\n".join(lines)
    pieces = _find_outermost(block, "t", "txbxContent", *WORD_CHARACTERS)
    return "".join(_word_text(piece_tag, piece) for piece_tag, piece in pieces)


def _word_text(tag: str, element: Any) -> str:
    """Returns the text of a run of text, a special character or a text box."""
    if tag == "txbxContent":
        return "\n".join(["", *_word_blocks(element), ""])
    return WORD_CHARACTERS.get(tag) or element.text or ""


def _find_outermost(element: Any, *tags: str) -> Iterator[tuple[str, Any]]:
    """Yields the outermost descendants that have one of these tags, each with its tag.

    It looks through any wrapper, whereas python-docx skips tracked insertions and a form's fields.
    """
    for child in element:
        tag = str(child.tag).rpartition("}")[2]
        if tag in tags:
            yield tag, child
        elif tag not in WORD_HIDDEN_TAGS:
            yield from _find_outermost(child, *tags)
