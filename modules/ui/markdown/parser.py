"""The Markdown parser. It has no bound of its own, so `rendering.py` runs it in a sandbox."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from .code import code_plugin
from .emphasis import emphasis_plugin
from .lists import lists_plugin
from .maths import maths_plugin
from .tables import tables_plugin

LINK_SCHEMES = ("http", "https", "mailto")
LINK_ATTRIBUTES = 'target="_blank" rel="noopener noreferrer"'
MAX_NESTING = 100
INDENTED_LINE = re.compile(r"\n([ \t]+)")
SUB_OR_SUPERSCRIPT = re.compile(r"<(sub|sup)>([^<>\n]{1,40})</\1>")


class Block(NamedTuple):
    """A top-level block, such as a paragraph or a whole list."""

    first_line: int
    html: str


def _link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    url = str(tokens[index].attrs["href"])
    is_empty = tokens[index + 1].type == "link_close"
    return _opening_tag(url, tokens[index]) + (escape(url) if is_empty else "")


def _image_as_link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Renders an image as a link, so that the browser does not fetch it."""
    url = str(tokens[index].attrs["src"])
    return f"{_opening_tag(url, tokens[index])}{escape(tokens[index].content or url)}</a>"


def _opening_tag(url: str, token: Token) -> str:
    title = f' title="{escape(str(token.attrs["title"]))}"' if "title" in token.attrs else ""
    return f'<a href="{escape(url)}"{title} {LINK_ATTRIBUTES}>'


def _sub_or_superscript(state: StateInline, silent: bool) -> bool:
    match = SUB_OR_SUPERSCRIPT.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        tag, text = match.groups()
        state.push("html_inline", "", 0).content = f"<{tag}>{escape(text)}</{tag}>"
    state.pos = match.end()
    return True


def _indented_line(state: StateInline, silent: bool) -> bool:
    """Keeps the indentation of a line within a paragraph.

    Markdown would drop it, and models often write code without a fence.
    """
    match = INDENTED_LINE.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        state.push("html_inline", "", 0).content = f'<br /><span class="indent">{match[1]}</span>'
    state.pos = match.end()
    return True


class _Parser(MarkdownIt):
    """CommonMark with tables and maths, and without raw HTML or unsafe links."""

    def __init__(self) -> None:
        super().__init__("commonmark", {"html": False, "breaks": True, "maxNesting": MAX_NESTING})
        self.enable("strikethrough")
        # A link definition would vanish from the text, and change blocks that are already drawn.
        self.disable("reference")
        self.inline.ruler.before("newline", "indented_line", _indented_line)
        self.inline.ruler.before("autolink", "sub_or_superscript", _sub_or_superscript)
        for plugin in (code_plugin, emphasis_plugin, lists_plugin, maths_plugin, tables_plugin):
            self.use(plugin)
        self.add_render_rule("link_open", _link)
        self.add_render_rule("image", _image_as_link)

    def validateLink(self, url: str) -> bool:
        try:
            return urlsplit(url).scheme in LINK_SCHEMES
        except ValueError:
            return False


_PARSER = _Parser()


def plain_paragraph(text: str) -> str:
    """Returns HTML that shows a text exactly as it is."""
    return f'<p class="plain">{escape(text.rstrip())}</p>\n'


def _would_lose_text(tokens: list[Token]) -> bool:
    """Whether a block is nothing but markers, as "42." is, or is nested too deeply to be read."""
    if any(token.level >= MAX_NESTING - 1 for token in tokens):
        return True
    return not any(token.content or token.type in ("hr", "fence") for token in tokens)


def parse_blocks(text: str, highlighted: bool = True) -> list[Block]:
    """Returns the top-level blocks of a text."""
    groups: list[tuple[list[int], list[Token]]] = []
    for token in _PARSER.parse(text):
        if token.level == 0 and token.map:
            groups.append((token.map, []))
        groups[-1][1].append(token)
    lines = re.split(r"\r\n?|\n", text)
    blocks = []
    for (start, end), tokens in groups:
        if _would_lose_text(tokens):
            html = plain_paragraph("\n".join(lines[start:end]))
        else:
            html = _PARSER.renderer.render(tokens, _PARSER.options, {"highlighted": highlighted})
        blocks.append(Block(start, html))
    return blocks
