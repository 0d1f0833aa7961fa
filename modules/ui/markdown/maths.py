"""Renders TeX between $, $$, \\( or \\[ as MathML, which browsers draw without scripts or fonts."""

import re
from functools import partial
from html import escape, unescape
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from .lines import line_text

MAX_CHARACTERS = 4000
# Prices and shell variables have dollar signs too. So maths must have no space just inside its
# dollar signs, or else look like TeX.
INLINE = re.compile(
    r"""  (?: (?<!\$) | (?<=\$\$) )
          \$\$ (?P<display> (?: \\[\s\S] | [^$`\\] ){1,4000}+ ) \$\$ (?!\$[^$])
        | \\\[ (?P<bracketed> (?= [ ] | [^\]]* [\\^_=] (?!\]) ) [^`]{1,4000}? ) \\\]
        | \\\( (?P<parenthesised> [^`]{1,4000}? ) \\\)
        | \$ (?P<unspaced> (?! \s | [\d.,]+ \s [a-z]{2,} \s )
                         (?: \\. | [^$`\\\n] ){1,1000} (?<!\s) ) \$ (?![A-Za-z0-9])
        | \$ [ ] (?P<spaced> (?= [^$]* [\\^_=] )
                           (?: \\. | [^$`\\\n] ){1,1000} ) [ ] \$ (?![A-Za-z0-9])
    """,
    re.VERBOSE,
)
FENCES = {"$$": "$$", "\\[": "\\]"}
OPENING_LINE = re.compile(r"(\$\$|\\\[)\s*(\\begin(?:\{[^{}$]*\})+)?")
# Macro definitions are refused, because a few of them can expand to fill the memory.
DEFINITION = re.compile(r"\\(def|let|(re)?new(command|environment))(?![a-z])")
ALIGNED = re.compile(r"(\\(?:begin|end))\{(?:aligned|gathered|gather\*?|split)\}")
# TeX would take the rest of the line for a comment, but a model means per cent.
BARE_PERCENT = re.compile(r"(?<!\\)%")
ESCAPED_IN_TEXT = re.compile(r"\\([$%&#_])")
# Only these attributes are kept, because TeX can also set links and styles.
ALLOWED_ATTRIBUTES = {
    *("accent", "accentunder", "columnalign", "depth", "display", "displaystyle", "fence", "form"),
    *("height", "largeop", "linethickness", "lspace", "mathvariant", "maxsize", "minsize"),
    *("movablelimits", "notation", "rspace", "scriptlevel", "stretchy", "width"),
}


def mathml(tex: str, is_display: bool) -> str | None:
    """Returns TeX as MathML, or None if it is empty, too long, unsafe or invalid."""
    if len(tex) > MAX_CHARACTERS or DEFINITION.search(tex) or not tex.strip():
        return None
    tex = BARE_PERCENT.sub(r"\\%", ALIGNED.sub(r"\1{align*}", tex))
    try:
        root = convert_to_element(tex, display="block" if is_display else "inline")
    except Exception:  # it has a dozen errors of its own, with no common base
        return None
    # The library's own writer would let markup inside \text through.
    for element in root.iter():
        element.text = element.text and ESCAPED_IN_TEXT.sub(r"\1", unescape(element.text))
        if element.text in ("±", "∓"):  # it takes them for letters, which get no space
            element.tag = "mo"
        element.attrib = {k: v for k, v in element.attrib.items() if k in ALLOWED_ATTRIBUTES}
    return tostring(root, encoding="unicode", method="html")


def _inline_rule(state: StateInline, silent: bool) -> bool:
    """Parses maths within a line. What cannot be rendered stays as text."""
    match = INLINE.match(state.src, state.pos, state.posMax)
    if not match or not match.lastgroup:
        return False
    if not silent:
        kind = match.lastgroup
        rendered = mathml(match[kind], is_display=kind in ("display", "bracketed"))
        state.push("html_inline", "", 0).content = rendered or escape(match[0])
    state.pos = match.end()
    return True


def _block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parses display maths whose opening fence is on a line of its own, or before a \\begin.

    It needs a block rule, because its lines may look like lists or headings.
    """
    line = partial(line_text, state)
    if state.is_code_block(start):
        return False
    fence = OPENING_LINE.fullmatch(line(start))
    if not fence:
        return False
    closing = FENCES[fence[1]]
    if silent:
        return True
    last = start
    while last + 1 < end and line(last + 1):
        last += 1
        if line(last).endswith(closing):
            break
    lines = list(map(line, range(start, last + 1)))
    tex = "\n".join(lines).removeprefix(fence[1])
    rendered = None
    if tex.endswith(closing):
        rendered = mathml(tex.removesuffix(closing), is_display=True)
    source = "<br />".join(map(escape, lines))
    token = state.push("html_block", "", 0)
    token.content = f"<p>{rendered or source}</p>\n"
    token.map = [start, last + 1]
    state.line = last + 1
    return True


def maths_plugin(parser: MarkdownIt) -> None:
    """Adds the rules for inline and display maths to a markdown-it parser."""
    parser.inline.ruler.before("escape", "maths", _inline_rule)
    parser.block.ruler.before(
        "fence", "maths", _block_rule, {"alt": ["paragraph", "blockquote", "list"]}
    )
