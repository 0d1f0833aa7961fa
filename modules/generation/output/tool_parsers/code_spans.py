"""Tells whether a place in a reply lies in Markdown code, where a call is only an example."""

import re

# A fence at the very start does not count, because small models wrap their real calls in one.
MARKS = re.compile(r"(?P<fence>\n[ \t]*```+)|`+|\n")


class CodeSpans:
    """Follows the backticks in a text, which comes in pieces that split no run of them."""

    def __init__(self) -> None:
        self._in_fence = False
        self._in_span = False

    @property
    def is_open(self) -> bool:
        return self._in_fence or self._in_span

    def add(self, text: str) -> None:
        for mark in MARKS.finditer(text):
            if self._in_fence:
                self._in_fence = "```" not in mark[0]
            else:
                self._in_fence = bool(mark["fence"])
                self._in_span = mark[0] == "`" and not self._in_span
