"""Takes the tool calls out of a reply as it streams."""

from collections.abc import Iterable
from functools import cache

from ....callbacks import ToolCall, ToolCallDelta
from ....types import ToolUse
from .call_builder import CallBuilder
from .code_spans import CodeSpans
from .markup import pattern_of
from .reader import Parsing, Reader
from .syntaxes import BARE_SYNTAXES, ENDINGS, SYNTAXES, Syntax

# Text that is no part of a call, a piece of a call, or a finished call.
Scanned = str | ToolCallDelta | ToolCall


@cache
def _start_or_ending() -> str:
    starts = "|".join(syntax.start_pattern for syntax in SYNTAXES.values())
    return f"{starts}|(?P<ending>{'|'.join(map(pattern_of, ENDINGS))})"


class CallScanner:
    """Splits a stream of text into text and calls.

    Whatever turns out not to be a call is returned as text, so nothing is lost.
    """

    def __init__(self, use: ToolUse) -> None:
        self._is_parallel = use.is_parallel
        self._reader = Reader()
        self._builder = CallBuilder(use.tools, self._on_call)
        self._found: list[Scanned] = []
        self._has_called = False
        # Some syntaxes differ only in the tags around all calls, so the last one is tried first.
        self._marked_syntaxes = list(SYNTAXES.values())
        self._parsing = self._scan()
        # Where the text starts that has been returned neither as text nor as a call.
        self._held_from = 0
        # Where the last text that was returned ends.
        self.text_end = 0
        # Whether the model has finished its calls, so that generation should stop.
        self.has_ended = False

    @property
    def is_in_call(self) -> bool:
        return self._builder.call is not None

    def add(self, text: str) -> list[Scanned]:
        """Takes new text, and returns what is now certain."""
        self._reader.text += text
        next(self._parsing, None)
        self._builder.flush()
        found = self._found
        self._found = []
        return found

    def finish(self) -> list[Scanned]:
        """Returns all that was held back."""
        self._reader.is_complete = True
        found = self.add("")
        space = self._reader.text[self._held_from :]
        if space and not self._has_called:
            found.append(space)
        return found

    def _scan(self) -> Parsing[None]:
        reader = self._reader
        code = CodeSpans()
        may_be_bare = True
        while not self.has_ended:
            if may_be_bare and (yield from self._read_calls(BARE_SYNTAXES.values())):
                continue
            text_start = reader.position
            try:
                found = yield from reader.read_until(_start_or_ending(), self._pass_text)
            except ValueError:
                return  # the reply has ended
            code.add(reader.text[text_start : found.start()])
            if code.is_open:
                may_be_bare = False
                continue
            if found["ending"] and self._has_called:
                self.has_ended = True
                return
            reader.position = found.start()
            may_be_bare = yield from self._read_calls(self._marked_syntaxes)
            if reader.position == found.start():
                reader.position += 1

    def _read_calls(self, syntaxes: Iterable[Syntax]) -> Parsing[bool]:
        """Reads calls in the first syntax that fits, and returns whether they were all valid."""
        reader = self._reader
        start = reader.position
        for syntax in syntaxes:
            try:
                tags = yield from reader.expect(syntax.start_pattern)
                yield from syntax.body.read(reader, self._builder, tags.groupdict().get("name", ""))
            except (ValueError, RecursionError):
                # What a broken call's arguments hold is not searched for further calls.
                has_begun = self._builder.has_arguments or self._held_from > start
                self._builder.reset()
                if has_begun:
                    return False
                reader.position = start
                continue
            for closing in syntax.closings:
                yield from reader.accept(pattern_of(f" {closing}"))
            self._held_from = reader.position
            self._marked_syntaxes.sort(key=lambda other: other is not syntax)
            return True
        return False

    def _pass_text(self, _: str) -> None:
        """Returns what has been read as text, but for white space, as a call may follow that."""
        text = self._reader.text[self._held_from : self._reader.position].rstrip()
        if text:
            self._held_from += len(text)
            self.text_end = self._held_from
            self._found.append(text)

    def _on_call(self, event: ToolCallDelta | ToolCall) -> None:
        if self.has_ended:
            return
        self._found.append(event)
        if isinstance(event, ToolCall):
            self._held_from = self._reader.position
            self._has_called = True
            self.has_ended = not self._is_parallel
