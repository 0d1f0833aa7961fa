"""The texts and replies that every model is scored on, divided into segments and blocks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...chat.requests import Conversation
from ...errors import BadInput
from ...generation.budget import BYTES_PER_TOKEN
from ...library import files

MAX_TEXT_MEGABYTES = 10
# A segment is about a line long, and ends with a word where it can, as a token would.
SEGMENT = re.compile(r".{48,96}?(?<=\S)(?=\s)|.{1,64}", re.DOTALL)
# Errors come from the spread between blocks. Few long blocks hold most of the correlation between
# neighbouring tokens, and this many still show the spread.
MAX_BLOCKS = 20


@dataclass(frozen=True)
class Passage:
    """A text that is scored as one sequence."""

    text: str
    # For a reply: the chat up to it.
    conversation: Conversation | None = None


@dataclass(frozen=True)
class Source:
    """A text, or a chat with a passage for each reply."""

    name: str
    passages: tuple[Passage, ...]
    note: str | None = None

    @property
    def size(self) -> int:
        return sum(len(passage.text.encode()) for passage in self.passages)

    def cut_to(self, size: int) -> "Source":
        kept = []
        for passage in self.passages:
            data = passage.text.encode()
            text = data[: max(size, 0)].decode(errors="ignore")
            size -= len(data)
            if text:
                kept.append(replace(passage, text=text))
        return replace(self, passages=tuple(kept))


def text_source(name: str, text: str, note: str | None = None) -> Source:
    if not text.strip():
        raise BadInput(f"{name} is empty, so there is nothing to score.", "text")
    if re.search("[\ud800-\udfff]", text):
        raise BadInput(f"{name} holds half of a character. Type that part again.", "text")
    files.check_size(name, len(text), MAX_TEXT_MEGABYTES)
    return Source(name, (Passage(text),), note)


def file_source(path: Path) -> Source:
    data = files.read_bytes(path, MAX_TEXT_MEGABYTES)
    decoded = files.detect_and_decode(data, path.name)
    # A name that is not in the system's encoding could be neither stored nor printed.
    name = path.name.encode(errors="replace").decode()
    return text_source(name, decoded.text, decoded.note)


def chat_source(name: str, conversation: Conversation) -> Source:
    """Returns the assistant's replies. A greeting comes from a card, so it is not one of them."""
    # Not every model can see images, and all must get the same chat.
    turns = [replace(turn, images=()) for turn in conversation.turns]
    passages = []
    has_question = False
    for index, turn in enumerate(turns):
        has_question = has_question or turn.role == "user"
        if has_question and turn.role == "assistant" and turn.text.strip():
            passages.append(Passage(turn.text.strip(), replace(conversation, turns=turns[:index])))
    if not passages:
        raise BadInput(f"The chat “{name}” has no reply to score.", "chats")
    return Source(name, tuple(passages))


class Corpus:
    """All that is scored. Its segments and blocks are bytes, so they suit any tokenizer."""

    def __init__(self, sources: Sequence[Source], max_tokens: int | None = None) -> None:
        self.names = tuple(source.name for source in sources)
        kept = _sharing(sources, max_tokens * BYTES_PER_TOKEN) if max_tokens else sources
        self.is_cut = sum(each.size for each in kept) < sum(each.size for each in sources)
        self.passages = [passage for source in kept for passage in source.passages]
        self.segments = [
            segment for passage in self.passages for segment in SEGMENT.findall(passage.text)
        ]
        # Where each passage and each segment ends, in characters from the start of the first.
        self.passage_ends = np.cumsum([len(passage.text) for passage in self.passages])
        self.segment_ends = np.cumsum([len(segment) for segment in self.segments])
        count = len(self.segments)
        self.block_of_segment = np.arange(count) * min(count, MAX_BLOCKS) // count
        sizes = [len(segment.encode()) for segment in self.segments]
        self.block_bytes = tuple(map(int, np.bincount(self.block_of_segment, sizes)))

    def segments_of(self, passage_index: int, texts: Sequence[str]) -> np.ndarray:
        """Returns the segment of each of a passage's scored tokens, given their texts."""
        end = self.passage_ends[passage_index]
        start = end - len(self.passages[passage_index].text)
        lengths = np.array([len(text) for text in texts])
        # They are counted from the end, because the first token may be unscored or gain a space.
        middles = end - lengths.sum() + lengths.cumsum() - lengths / 2
        middles = middles.clip(start, end - 1)
        return np.asarray(np.searchsorted(self.segment_ends, middles, side="right"))

    def text_before(self, segment: int) -> str:
        """Returns all of a segment's passage that comes before it, after any question."""
        offset = self.segment_ends[segment] - len(self.segments[segment])
        index = int(np.searchsorted(self.passage_ends, offset, side="right"))
        passage = self.passages[index]
        before = passage.text[: offset - (self.passage_ends[index] - len(passage.text))]
        if passage.conversation:
            return f"{passage.conversation.turns[-1].text}\n\n{before}"
        return before


def _sharing(sources: Sequence[Source], size: int) -> list[Source]:
    """Cuts the sources to equal shares of `size` bytes. Longer ones get what short ones leave."""
    kept = list(sources)
    by_size = sorted(range(len(kept)), key=lambda index: kept[index].size)
    for done, index in enumerate(by_size):
        kept[index] = kept[index].cut_to(size // (len(kept) - done))
        size -= kept[index].size
    return kept
