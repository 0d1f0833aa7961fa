import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modules.ui.markdown import GrowingMarkdown, render_blocks


def rendered(text):
    return "".join(render_blocks(text))


def visible(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "<?php x ?>",
        '<img src="x" onerror="alert(1)">',
        "[x](javascript:alert(1))",
        "[x](JaVaScRiPt:alert(1))",
        "[x](data:text/html,hi)",
        "[x](/page/chats)",
        "[note]: remember",
        "$5 and $10",
        "From $5-$10, or 5$ and 10$",
        "$HOME/$USER and $ 5 or $ 6",
        r"$\frac{$",
        r"$\def\a{\a\a}\a$",
    ],
)
def test_what_could_run_or_vanish_stays_text(text):
    assert re.findall(r"<(\w+)", rendered(text)) == ["p"]
    assert visible(rendered(text)).strip() == text


def test_an_image_becomes_a_link():
    assert rendered("![a cat](https://example.org/cat.png)") == (
        '<p><a href="https://example.org/cat.png" target="_blank" rel="noopener noreferrer">'
        "a cat</a></p>\n"
    )


@pytest.mark.parametrize("language", ["python", "", '"><b>'])
def test_code_is_shown_as_written(language):
    code = '\n    if a < b:\n\tprint("\\\\n &amp;")  \n'
    markup = rendered(f"```{language}\n{code}\n```")
    assert visible(re.search(r"<code>(.*)</code>", markup, re.DOTALL)[1]) == code
    assert "<b>" not in markup


def test_unfenced_code_keeps_its_indentation():
    assert (
        rendered("def f():\n    pass")
        == '<p>def f():<br /><span class="indent">    </span>pass</p>\n'
    )


@pytest.mark.parametrize(
    ("text", "display"),
    [
        ("$x^2$", "inline"),
        ("It costs $5, and $x^2$ more", "inline"),
        ("$ x^2 $", "inline"),
        (r"\(x^2\)", "inline"),
        ("So $$x^2$$.", "block"),
        (r"\[ x^2 \]", "block"),
        ("So:\n$$\nx^2\n=\n- y\n$$\nand on", "block"),
        ("1. So\n   \\[\n   x^2\n   \\]", "block"),
    ],
)
def test_maths_is_drawn(text, display):
    assert re.findall(r'<math [^>]*display="(\w+)"', rendered(text)) == [display]
    assert "<msup><mi>x</mi><mn>2</mn></msup>" in rendered(text)
    assert not re.search(r"\$(?!5)|\\", visible(rendered(text)))


@pytest.mark.parametrize("text", ["`$x^2$`", "```\n$$\nx\n$$\n```", r"\[1\]", "$5 and `x$`"])
def test_code_and_citations_are_not_maths(text):
    assert "<math" not in rendered(text)


def test_maths_carries_no_markup_links_or_styles():
    markup = rendered(r"$\text{<img src=x>} \href{javascript:x}{a} \style{color:url(x)}{b} a<b$")
    assert "<math" in markup
    assert not re.search("<img|href|style", markup)
    assert visible(markup).split() == ["<img", "src=x>aba<b"]


PIECES = [
    "a",
    " ",
    "\n",
    "\n\n",
    "\r",
    "- ",
    "1",
    ". ",
    "#",
    "```",
    "    ",
    "> ",
    "|",
    "---",
    "=",
    "*",
    "$$",
    "$",
    "\\[",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_a_growing_text_always_looks_as_it_would_whole(pieces):
    growing, blocks, text = GrowingMarkdown(), [], ""
    for piece in pieces:
        text += piece
        kept, changed = growing.update(text)
        blocks[kept:] = changed
        assert blocks == render_blocks(text)


def test_only_the_last_block_is_sent_again():
    growing, text = GrowingMarkdown(), "A paragraph.\n\n" * 50 + "The"
    growing.update(text)
    assert growing.update(text + " end") == (50, ["<p>The end</p>\n"])
