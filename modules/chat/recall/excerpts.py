"""The passages of old messages, and which of them only make sense together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise

from ..prompt.turns import Turn
from .message_index import passages_of
from .small_talk import is_question

# A message of fewer characters, such as "It's 5082.", says little by itself.
SHORT_MESSAGE = 60


@dataclass(frozen=True, order=True)
class Excerpt:
    """A passage of an old message. Excerpts sort in the chat's order."""

    message_id: int
    # Its place among the message's passages.
    number: int
    text: str
    is_last: bool


def message_texts(turns: Sequence[Turn]) -> dict[int, str]:
    """Returns what each stored message says, by its id. Tools' results are no part of that."""
    spoken = (turn for turn in turns if turn.role != "tool" and turn.text.strip())
    return {
        message_id: "\n\n".join(turn.text for turn in group)
        for message_id, group in groupby(spoken, lambda turn: turn.message_id)
        if message_id is not None
    }


class OldMessages:
    """The messages that a prompt has left out. Only those that are asked for are split."""

    def __init__(self, texts: dict[int, str]) -> None:
        self._texts = texts
        self._next_ids = dict(pairwise(texts))
        self._previous_ids = {after: before for before, after in pairwise(texts)}
        self._excerpts = cache(self._split)

    def excerpt(self, message_id: int, passage: str) -> Excerpt | None:
        return next((each for each in self._excerpts(message_id) if passage == each.text), None)

    def at_distance(self, excerpt: Excerpt, distance: int) -> Excerpt | None:
        """Returns a later passage, or an earlier one for a negative distance, in any message."""
        step = self._after if distance > 0 else self._before
        found: Excerpt | None = excerpt
        for _ in range(abs(distance)):
            found = step(found) if found else None
        return found

    def with_counterpart(self, excerpt: Excerpt) -> list[Excerpt]:
        """Returns a passage, with its answer or its question if either is too short to go alone."""
        before = self._before(excerpt)
        after = self._after(excerpt)
        if after and self._belong_together(excerpt, after):
            return [excerpt, after]
        if before and self._is_short(excerpt) and self._belong_together(before, excerpt):
            return [excerpt, before]
        return [excerpt]

    def _belong_together(self, question: Excerpt, answer: Excerpt) -> bool:
        is_either_short = self._is_short(question) or self._is_short(answer)
        return question.is_last and is_either_short and is_question(question.text)

    def _is_short(self, excerpt: Excerpt) -> bool:
        return len(self._texts[excerpt.message_id]) < SHORT_MESSAGE

    def _before(self, excerpt: Excerpt) -> Excerpt | None:
        if excerpt.number > 0:
            return self._excerpts(excerpt.message_id)[excerpt.number - 1]
        previous_id = self._previous_ids.get(excerpt.message_id)
        return self._excerpts(previous_id)[-1] if previous_id else None

    def _after(self, excerpt: Excerpt) -> Excerpt | None:
        if not excerpt.is_last:
            return self._excerpts(excerpt.message_id)[excerpt.number + 1]
        next_id = self._next_ids.get(excerpt.message_id)
        return self._excerpts(next_id)[0] if next_id else None

    def _split(self, message_id: int) -> list[Excerpt]:
        passages = passages_of(self._texts[message_id])
        return [
            Excerpt(message_id, number, text, is_last=number == len(passages) - 1)
            for number, text in enumerate(passages)
        ]


def joined(excerpts: Sequence[Excerpt]) -> str:
    """Returns one message's excerpts as a text, with an ellipsis for each part that is left out."""
    text = ""
    next_number = 0
    for excerpt in excerpts:
        if excerpt.number != next_number:
            text = f"{text.rstrip()} … "
        text += excerpt.text
        next_number = excerpt.number + 1
    return text.strip() if excerpts[-1].is_last else f"{text.strip()} …"
