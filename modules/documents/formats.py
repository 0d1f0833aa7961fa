"""A file's text, page by page. Formats are told by content, and imported only when needed."""

import io
import logging
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..callbacks import OnProgress, Progress
from ..errors import BadInput, summarise
from ..library.files import MEGABYTE, decode

MAX_MEGABYTES, MAX_CHARACTERS = 100, 10_000_000
# Office keeps encrypted files, and those of before 2007, in this container.
OLE = bytes.fromhex("d0cf11e0")
BLOCK_TAGS = "p div li tr br h1 h2 h3 h4 h5 h6 pre blockquote section article dt dd title"


@dataclass(frozen=True)
class Text:
    pages: tuple[str, ...]
    is_paged: bool = False
    # What the user should know.
    note: str | None = None


def read_text(data: bytes, name: str, on_progress: OnProgress = lambda _: None) -> Text:
    suffix = name.lower().rpartition(".")[2]
    try:
        if data[:1024].lstrip().startswith(b"%PDF-") or suffix == "pdf":
            text = _pdf(data, name, on_progress)
        elif data.startswith((b"PK\3\4", OLE)) or suffix == "docx":
            text = Text((_docx(data, name),))
        elif suffix in ("html", "htm", "xhtml"):
            text = Text((_html(_decoded(data, name)),))
        else:
            text = Text((_decoded(data, name),))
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


def _decoded(data: bytes, name: str) -> str:
    """Unicode is certain. Among older encodings, a Western text is the likeliest."""
    from charset_normalizer import from_bytes

    try:
        text = decode(data, name)
    except BadInput:
        text = None
    is_western = text is not None and text.encode("cp1252", "replace") == data.replace(
        b"\r\n", b"\n"
    )
    # Western words have a few accents. Other scripts, misread, are nothing else.
    if text is not None and not (is_western and re.search(r"[^\x00-\x7f]{4}", text)):
        return text
    if b"\0" not in data and (guess := from_bytes(data).best()):
        return re.sub(r"\r\n?", "\n", str(guess))
    if text is None:
        raise BadInput(f"{name} is not text, HTML, PDF or DOCX.")
    return text


def _pdf(data: bytes, name: str, on_progress: OnProgress) -> Text:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = pypdf.PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise BadInput(f"{name} is encrypted. Save a copy without a password.")
    pages, length = [], 0
    for number, page in enumerate(reader.pages):
        on_progress(Progress("Reading", number / len(reader.pages)))
        pages.append(page.extract_text().encode(errors="replace").decode().replace("\0", ""))
        if (length := length + len(pages[-1])) > MAX_CHARACTERS:
            raise _too_long(name)
    blank = [page for page, text in zip(reader.pages, pages, strict=True) if not text.strip()]
    scanned = sum(bool(page.images) for page in blank)
    if scanned and len(blank) == len(pages):
        raise BadInput(f"{name} is a scan, with no text in it. Run it through OCR first.")
    note = f"{scanned} of its {len(pages)} pages are scans, which are not read."
    return Text(tuple(pages), True, note if scanned else None)


def _docx(data: bytes, name: str) -> str:
    import docx

    if data.startswith(OLE):
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        problem = "is encrypted" if is_encrypted else "is in an old format of Office"
        raise BadInput(f"{name} {problem}. Save a copy as DOCX, without a password.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(entry.startswith("word/") for entry in archive.namelist()):
            raise BadInput(f"{name} is not text, HTML, PDF or DOCX.")
        if sum(entry.file_size for entry in archive.infolist()) > 4 * MAX_MEGABYTES * MEGABYTE:
            raise _too_long(name)
    return "\n\n".join(filter(None, _blocks(docx.Document(io.BytesIO(data)))))


def _blocks(container: Any) -> Iterator[str]:
    for block in container.iter_inner_content():
        if hasattr(block, "rows"):
            rows = ([" ".join(_blocks(cell)) for cell in row.cells] for row in block.rows)
            yield "\n".join(map(" | ".join, rows))
        else:
            yield block.text


def _html(markup: str) -> str:
    import lxml.html

    if not markup.strip():
        return ""
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    root = lxml.html.document_fromstring(markup.encode(), parser)
    for unseen in list(root.iter("script", "style", "template", "svg")):
        unseen.drop_tree()
    for element in root.iter(*BLOCK_TAGS.split(), "td", "th"):
        gap = " | " if element.tag in ("td", "th") else "\n"
        element.tail = gap + (element.tail or "")
    return re.sub(r"\n\s*\n", "\n\n", root.text_content()).strip()
