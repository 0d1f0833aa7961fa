"""Parses tables. GitHub's rule splits a row at every bar, and drops the cells left over."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

from .lines import line_text
from .maths import INLINE

DELIMITER_ROW = re.compile(r"(?!- )\|?+ *+:?-++:? *+(\| *+:?-++:? *+)*+\|?")
ALIGNMENTS = {(True, False): "left", (False, True): "right", (True, True): "center"}
# Each of these patterns passes over what may hold the thing that it looks for.
CODE = r"(?P<ticks>`++).+?(?P=ticks)"
EVERY_BAR = re.compile(r"\\\||(?P<bar>\|)")
BAR_OUTSIDE_SPANS = re.compile(rf"{CODE} | {INLINE.pattern} | \\\| | (?P<bar>\|)", re.VERBOSE)
CELL_MARKUP = re.compile(
    rf"(?P<code>{CODE}) | {INLINE.pattern} | (?P<line_break>[ ]*<(?i:/?br)[ ]?/?>[ ]*)", re.VERBOSE
)


def _split(row: str, pattern: re.Pattern[str]) -> list[str]:
    bars = [match.start() for match in pattern.finditer(row) if match["bar"]]
    cells = [row[start + 1 : end] for start, end in zip([-1, *bars], [*bars, None], strict=True)]
    if cells[0] == "":
        del cells[0]
    if cells and cells[-1] == "":
        del cells[-1]
    return cells


def _cells(row: str, columns: int) -> list[str]:
    """Returns one text for each column. The last one takes any cells that are left over."""
    cells = _split(row, EVERY_BAR)
    # Only then, because the dollars in "| Price ($) | Tax ($) |" look like maths too.
    if len(cells) > columns:
        cells = _split(row, BAR_OUTSIDE_SPANS)
    cells += [""] * (columns - len(cells))
    return [*cells[: columns - 1], "|".join(cells[columns - 1 :])]


def _cell_source(cell: str) -> str:
    """Returns a cell's Markdown, with each <br> as a line break, unless it has nothing else."""

    def replace(match: re.Match[str]) -> str:
        if match["code"]:
            return match[0].replace("\\|", "|")
        return "\n" if match["line_break"] else match[0]

    return CELL_MARKUP.sub(replace, cell).strip() or cell.strip()


def _push_row(state: StateBlock, line: int, tag: str, alignments: list[str | None]) -> None:
    cells = _cells(line_text(state, line), len(alignments))
    state.push("tr_open", "tr", 1)
    for cell, alignment in zip(cells, alignments, strict=True):
        opening = state.push(f"{tag}_open", tag, 1)
        if alignment:
            opening.attrSet("style", f"text-align:{alignment}")
        state.push("inline", "", 0).content = _cell_source(cell)
        state.push(f"{tag}_close", tag, -1)
    state.push("tr_close", "tr", -1)


def _can_be_row(state: StateBlock, line: int, end: int) -> bool:
    if line >= end or state.isEmpty(line) or state.is_code_block(line):
        return False
    return state.sCount[line] >= state.blkIndent


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if state.is_code_block(start) or not _can_be_row(state, start + 1, end):
        return False
    delimiter_row = line_text(state, start + 1).replace("\t", " ")
    has_bars = "|" in delimiter_row and "|" in line_text(state, start)
    if not has_bars or not DELIMITER_ROW.fullmatch(delimiter_row):
        return False
    if silent:
        return True
    rules = [rule.strip() for rule in _split(delimiter_row, EVERY_BAR)]
    alignments = [ALIGNMENTS.get((rule.startswith(":"), rule.endswith(":"))) for rule in rules]
    # Models miscount the delimiter row more often than the header.
    headings = _split(line_text(state, start), BAR_OUTSIDE_SPANS)
    alignments += [None] * (len(headings) - len(rules))

    table = state.push("table_open", "table", 1)
    state.push("thead_open", "thead", 1)
    _push_row(state, start, "th", alignments)
    state.push("thead_close", "thead", -1)
    state.push("tbody_open", "tbody", 1)
    interruptions = state.md.block.ruler.getRules("blockquote")
    line = start + 2
    while _can_be_row(state, line, end):
        if any(starts_block(state, line, end, True) for starts_block in interruptions):
            break
        _push_row(state, line, "td", alignments)
        line += 1
    state.push("tbody_close", "tbody", -1)
    state.push("table_close", "table", -1)
    table.map = [start, line]
    state.line = line
    return True


def tables_plugin(parser: MarkdownIt) -> None:
    parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
    parser.enable("table")
