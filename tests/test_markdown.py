import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modules.ui.markdown import GrowingMarkdown
from modules.ui.markdown.parser import parse_blocks


def rendered(text):
    return "".join(block.html for block in parse_blocks(text))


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
        "Prices run from $$ to $$$ here",
        "1945.",
        "42.",
        "1945. The war ended.",
        "007. Bond",
        "#",
        "-",
        "2*3*4, a*b*c, (a)*(b)*(c) and x**2 + y**2",
        "f(**a), g(**b)",
        "Open __init__.py",
        "Use the <br> tag, and <sub> too",
        pytest.param("> " * 120 + "deep", id="deep quote"),
        pytest.param("- " * 60 + "deep", id="deep list"),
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
        ("$$\\begin{aligned}\ny &= 1\n- x^2\n\\end{aligned}$$", "block"),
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


@pytest.mark.parametrize(
    ("text", "markup"),
    [
        ("**注意：**请先保存。", "<strong>注意：</strong>请先保存。"),
        ("这是**“重点”**内容", "这是<strong>“重点”</strong>内容"),
        ("これは**「大事」**です", "これは<strong>「大事」</strong>です"),
        ("**모델(LLM)**은", "<strong>모델(LLM)</strong>은"),
        ("用**`ls`**命令", "用<strong><code>ls</code></strong>命令"),
        ("*（笑）*好，~~旧。~~新", "<em>（笑）</em>好，<s>旧。</s>新"),
        ("**Note:**save it", "<strong>Note:</strong>save it"),
        ("**H**yper**T**ext *a*s", "<strong>H</strong>yper<strong>T</strong>ext <em>a</em>s"),
        ("H<sub>2</sub>O, x<sup>a&b</sup>", "H<sub>2</sub>O, x<sup>a&amp;b</sup>"),
    ],
)
def test_inline_markup_as_models_write_it(text, markup):
    assert rendered(text) == f"<p>{markup}</p>\n"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r"So $$x = \$8$$ in all.", "So x=$8 in all."),
        (r"$ x = \$8 $", "x=$8"),
        (r"$$\text{\$8 \& up}$$", "$8 & up"),
        ("$x = 50% + y$", "x=50%+y"),
        ("$$a$$$$b$$", "ab"),
        ("```python print(1)\n```", "python print(1)"),
        ("[](https://example.org/)", "https://example.org/"),
    ],
)
def test_no_text_is_dropped(text, shown):
    assert " ".join(visible(rendered(text)).split()) == shown


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| one<br>two | a <BR /> b |", ["one\ntwo", "a\nb"]),
        ("| `<br>` | <br> |", ["<br>", "<br>"]),
        ("| $|x|$ | last |", ["|x|", "last"]),
        ("| $P(A | B)$ | last |", ["P(A|B)", "last"]),
        (r"| \(|x|\) | $\|v\|$ |", ["|x|", "‖v‖"]),
        (r"| `a || b` | `c \| d` e \| f |", ["a || b", "c | d e | f"]),
        ("| Price ($) | Tax ($) |", ["Price ($)", "Tax ($)"]),
        ("|5$|10$|", ["5$", "10$"]),
        ("a | b", ["a", "b"]),
        ("| a |", ["a", ""]),
    ],
)
def test_a_row_keeps_its_cells_as_header_and_as_body(row, cells):
    markup = rendered(f"{row}\n|:--|--:|\n{row}")
    assert list(map(visible, re.findall(r"<t[hd] .*?</t[hd]>", markup, re.DOTALL))) == cells * 2
    assert markup.count("<br />") == 2 * "".join(cells).count("\n")


def test_a_miscounted_table_keeps_every_cell():
    markup = rendered("Text\n| a | b | c |\n|---|---|\n| 1 | 2 | int | None |\n# After")
    assert re.findall(r"<t[hd]>(.*)</", markup) == ["a", "b", "c", "1", "2", "int | None"]
    assert markup.endswith("</table>\n<h1>After</h1>\n")


def test_a_list_keeps_its_numbers_unless_all_are_one():
    assert re.findall(r'(?:start|value)="(\d+)"', rendered("3. c\n2. b\n1. a")) == ["3", "2", "1"]
    assert "value" not in rendered("1. a\n1. b")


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
    "-|-",
    "1945",
    "=",
    "*",
    "$$",
    "$",
    "\\[",
]


@settings(max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_a_growing_text_always_looks_as_it_would_whole(pieces):
    growing, blocks, text = GrowingMarkdown(), [], ""
    for piece in pieces:
        text += piece
        kept, changed = growing.update(text)
        blocks[kept:] = changed
        assert blocks == [block.html for block in parse_blocks(text)]


def test_only_the_last_block_is_sent_again():
    growing, text = GrowingMarkdown(), "A paragraph.\n\n" * 50 + "The"
    growing.update(text)
    assert growing.update(text + " end") == (50, ["<p>The end</p>\n"])
