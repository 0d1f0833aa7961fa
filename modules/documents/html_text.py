"""Extracts the visible text of an HTML page."""

import io
import re
from collections.abc import Mapping

BLOCK_TAGS = {
    *("p", "div", "li", "tr", "br", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "blockquote"),
    *("section", "article", "dt", "dd", "title"),
}
HIDDEN_TAGS = {"script", "style", "template", "svg", "noscript"}
# Stands for the start or end of a block, so that two that meet make one line break.
BLOCK_EDGE = "\N{PARAGRAPH SEPARATOR}"


class _TextCollector:
    """Takes the parser's events. A tree would lose deeply nested text, and any after </html>."""

    def __init__(self) -> None:
        self._text = io.StringIO()
        self._hidden_depth = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        # Some pages hide all of themselves until a script has run.
        is_hidden = tag in HIDDEN_TAGS or ("hidden" in attributes and tag not in ("html", "body"))
        if self._hidden_depth or is_hidden:
            self._hidden_depth += 1
        elif tag in BLOCK_TAGS:
            self._text.write(BLOCK_EDGE)

    def end(self, tag: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
        elif tag in BLOCK_TAGS:
            self._text.write(BLOCK_EDGE)
        elif tag in ("td", "th"):
            self._text.write(" | ")

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._text.write(text)

    def close(self) -> str:
        return self._text.getvalue()


def visible_text(markup: str) -> str:
    from lxml import etree

    if not markup.strip():
        return ""
    parser = etree.HTMLParser(target=_TextCollector(), encoding="utf-8", huge_tree=True)
    text = re.sub(f"{BLOCK_EDGE}+", "\n", etree.fromstring(markup.encode(), parser))
    return re.sub(r"\n\s*\n", "\n\n", text).strip()
