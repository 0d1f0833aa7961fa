"""TeX between $, $$, \\( or \\[ as MathML, which browsers draw without scripts or fonts of ours."""

import re
from html import escape, unescape
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

MAX_CHARACTERS = 4000
# Prices and shell variables have dollars too. Maths hugs both of its dollars, or looks like TeX.
INLINE = re.compile(
    r"""  \$\$ (?P<display> [^$`]{1,4000} ) \$\$
        | \\\[ (?P<bracketed> (?= [ ] | [^\]]* [\\^_=] (?!\]) ) [^`]{1,4000}? ) \\\]
        | \\\( (?P<parenthesised> [^`]{1,4000}? ) \\\)
        | \$ (?P<hugged> (?! \s | [\d.,]+ \s [a-z]{2,} \s )
                         (?: \\. | [^$`\\\n] ){1,1000} (?<!\s) ) \$ (?![A-Za-z0-9])
        | \$ [ ] (?P<spaced> (?= [^$]* [\\^_=] ) [^$`\n]{1,1000} ) [ ] \$ (?![A-Za-z0-9])
    """,
    re.VERBOSE,
)
FENCES = {"$$": "$$", "\\[": "\\]"}
# A few definitions can stand for more text than there is memory.
DEFINITION = re.compile(r"\\(def|let|(re)?new(command|environment))(?![a-z])")
ALIGNED = re.compile(r"(\\(?:begin|end))\{(?:aligned|gathered|gather\*?|split)\}")
# TeX can also set links and styles.
ATTRIBUTES = {
    *("accent", "accentunder", "columnalign", "depth", "display", "displaystyle", "fence", "form"),
    *("height", "largeop", "linethickness", "lspace", "mathvariant", "maxsize", "minsize"),
    *("movablelimits", "notation", "rspace", "scriptlevel", "stretchy", "width"),
}


def mathml(tex: str, is_display: bool) -> str | None:
    if len(tex) > MAX_CHARACTERS or DEFINITION.search(tex) or not tex.strip():
        return None
    try:
        root = convert_to_element(
            ALIGNED.sub(r"\1{align*}", tex), display="block" if is_display else "inline"
        )
    except Exception:  # it has a dozen errors of its own, with no common base
        return None
    # The library's own writer would let markup inside \text through.
    for element in root.iter():
        element.text = element.text and unescape(element.text)
        if element.text in ("±", "∓"):  # it takes them for letters, which get no space
            element.tag = "mo"
        element.attrib = {k: v for k, v in element.attrib.items() if k in ATTRIBUTES}
    return tostring(root, encoding="unicode", method="html")


def _inline(state: StateInline, silent: bool) -> bool:
    match = INLINE.match(state.src, state.pos, state.posMax)
    if not match or not (kind := match.lastgroup):
        return False
    if not silent:
        drawn = mathml(match[kind], is_display=kind in ("display", "bracketed"))
        state.push("html_inline", "", 0).content = drawn or escape(match[0])
    state.pos = match.end()
    return True


def _block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A fence on a line of its own. The lines behind it may look like lists or headings."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()

    if state.is_code_block(start) or not (closing := FENCES.get(line(start))):
        return False
    if silent:
        return True
    last = start
    while last + 1 < end and line(last + 1) and (last == start or not line(last).endswith(closing)):
        last += 1
    opening, *lines = map(line, range(start, last + 1))
    tex = "\n".join(lines)
    drawn = tex.endswith(closing) and mathml(tex.removesuffix(closing), is_display=True)
    source = "<br />".join(map(escape, [opening, *lines]))
    token = state.push("html_block", "", 0)
    token.content, token.map = f"<p>{drawn or source}</p>\n", [start, last + 1]
    state.line = last + 1
    return True


def maths_plugin(parser: MarkdownIt) -> None:
    parser.inline.ruler.before("escape", "maths", _inline)
    parser.block.ruler.before(
        "fence", "maths", _block, {"alt": ["paragraph", "blockquote", "list"]}
    )
