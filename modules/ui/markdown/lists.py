"""Keeps the numbers of ordered lists as they were written, and gives them room."""

import re
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, list_block
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from .lines import line_text

# A year, or a number such as 007.
NOT_A_MARKER = re.compile(r"(\d{4}|0\d)\d*[.)]")


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if not silent and NOT_A_MARKER.match(line_text(state, start)):
        return False
    return list_block(state, start, end, silent)


def _number_items(opening: Token, items: list[Token]) -> None:
    # A browser would count on from the first. That suits only a list whose items all say 1.
    for previous, item in pairwise(items):
        if {previous.info, item.info} != {"1"}:
            item.attrSet("value", item.info)
    digits = max(len(item.info) for item in items)
    if digits > 1:
        opening.attrSet("style", f"--digits:{digits}")


def _number_lists(state: StateCore) -> None:
    open_lists: list[tuple[Token, list[Token]]] = []
    for token in state.tokens:
        if token.type == "ordered_list_open":
            open_lists.append((token, []))
        elif token.type == "list_item_open" and token.info:
            open_lists[-1][1].append(token)
        elif token.type == "ordered_list_close":
            _number_items(*open_lists.pop())


def lists_plugin(parser: MarkdownIt) -> None:
    parser.block.ruler.at("list", _list, {"alt": ["paragraph", "blockquote"]})
    parser.core.ruler.after("block", "number_lists", _number_lists)
