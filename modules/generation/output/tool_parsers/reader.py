"""Reads a text while it is still arriving.

Parsers are generators. One yields where it needs more text, and is resumed when that has come, so
it reads like a parser of a whole text and gives the same result however the text is cut.
"""

from collections.abc import Callable, Generator
from functools import cache
from typing import TypeVar

import regex

Result = TypeVar("Result")
Parsing = Generator[None, None, Result]
Write = Callable[[str], object]


@cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.DOTALL)


class Reader:
    """A position in a growing text.

    A pattern must not end in something optional, because it matches as soon as it can.
    """

    def __init__(self) -> None:
        self.text = ""
        self.position = 0
        # Whether all of the text has come.
        self.is_complete = False

    def accept(self, pattern: str) -> Parsing[regex.Match[str] | None]:
        """Reads past the pattern if it comes next, and returns its match."""
        while True:
            found = _compiled(pattern).match(self.text, self.position, partial=not self.is_complete)
            if not found:
                return None
            if not found.partial:
                self.position = found.end()
                return found
            yield

    def expect(self, pattern: str) -> Parsing[regex.Match[str]]:
        """Reads past the pattern. Raises ValueError if something else comes next."""
        found = yield from self.accept(pattern)
        if not found:
            raise ValueError(f"expected {pattern}")
        return found

    def read_until(self, pattern: str, write: Write) -> Parsing[regex.Match[str]]:
        """Writes the text before the pattern as it comes, and reads past the pattern.

        Raises ValueError if the text ends first.
        """
        while True:
            start = self.position
            found = self._search(_compiled(pattern))
            self.position = found.start() if found else len(self.text)
            write(self.text[start : self.position])
            if found and not found.partial:
                self.position = found.end()
                return found
            if self.is_complete:
                raise ValueError(f"expected {pattern}")
            yield

    def _search(self, pattern: regex.Pattern[str]) -> regex.Match[str] | None:
        """Returns the first match, whole or partial."""
        found = pattern.search(self.text, self.position, partial=not self.is_complete)
        if found and not found.partial and not self.is_complete:
            # `search` prefers a whole match to a partial one that starts before it.
            for start in range(self.position, found.start()):
                earlier = pattern.match(self.text, start, partial=True)
                if earlier:
                    return earlier
        return found
