"""Prints a reply as it grows: its text on standard output, and all else on standard error."""

import sys

from ...chat.prompt.coverage import describe_reading, describe_shares
from ...chat.whole_documents.prompts import quote_notes
from ...store.records import Message
from ..progress import ProgressLine

LISTED_SOURCES = 20


class ReplyPrinter:
    """Prints what is new in each state of one message."""

    def __init__(self, progress: ProgressLine) -> None:
        self._progress = progress
        self._reasoning = ""
        self._text = ""

    def update(self, message: Message) -> None:
        reasoning = message.reasoning
        text = message.text
        if (reasoning, text) == (self._reasoning, self._text):
            return
        self._progress(None)
        print(reasoning[len(self._reasoning) :], end="", file=sys.stderr, flush=True)
        self._reasoning = reasoning
        if text and reasoning and not self._text:
            print(file=sys.stderr, flush=True)
        print(text[len(self._text) :], end="", flush=True)
        self._text = text

    def finish(self, message: Message) -> None:
        """Prints the rest, and what the reply was written from."""
        self.update(message)
        if self._text and not self._text.endswith("\n"):
            print(flush=True)
        elif self._reasoning and not self._text:
            print(file=sys.stderr)
        say = self._progress.say
        reading = message.reading
        if reading and reading.notes and not message.text:
            say(f"The notes so far:\n\n{quote_notes(reading.notes)}\n")
        if not message.text:
            return
        found = [each for part in message.parts if part.type == "sources" for each in part.sources]
        labels = list(dict.fromkeys(map(str, found)))
        if labels:
            more = len(labels) - LISTED_SOURCES
            rest = f"; and {more:,} more" if more > 0 else ""
            say(f"Sources: {'; '.join(labels[:LISTED_SOURCES])}{rest}")
        if reading:
            say(f"{describe_reading(reading)}.")
        if message.details.shares:
            say(f"{describe_shares(message.details.shares)}. To read all of it, add --whole")
