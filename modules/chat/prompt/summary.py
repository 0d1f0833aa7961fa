"""Puts the summary of a chat's old turns into its prompt, and shortens a text to fit."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from ...generation.budget import summary_room
from ...generation.models.handle import MAX_CHARACTERS_PER_TOKEN, ModelHandle
from .sections import Section
from .turns import Turn

HEADING = "A summary of the conversation's earlier part:\n"
# What a template may put around the section.
SEPARATOR_TOKENS = 10
SENTENCE_END = re.compile(r"""[.!?…।؟]["'”’)\]]*(?=\s|$)|[。！？]」?|\S(?=[ \t\r]*\n)""")
# Where to end a text, best first: after a sentence, a word or a character.
ENDS = (SENTENCE_END, re.compile(r"\S(?=\s)"), re.compile(r"\S"))


def summary_sections(old_turns: Sequence[Turn], model: ModelHandle, room: int) -> list[Section]:
    """Returns the latest summary among the turns before the cut line, or as much of it as fits."""
    summary = latest_summary(old_turns)
    text = summary and fitting_start(summary, model, text_room(model, room))
    return [Section("summary", HEADING + text)] if text else []


def latest_summary(turns: Sequence[Turn]) -> str:
    return next((turn.summary for turn in reversed(turns) if turn.summary), "")


def text_room(model: ModelHandle, room: int | None = None) -> int:
    """Returns how many tokens a summary's own text may have, in its usual room or in this one."""
    if room is None:
        room = summary_room(model.info.context_length)
    return max(room - model.count_tokens(HEADING) - SEPARATOR_TOKENS, 0)


def fits(text: str, model: ModelHandle, max_tokens: int) -> bool:
    is_worth_counting = len(text) <= max_tokens * MAX_CHARACTERS_PER_TOKEN
    return is_worth_counting and model.count_tokens(text) <= max_tokens


def fitting_start(text: str, model: ModelHandle, max_tokens: int) -> str:
    """Returns a text if it fits, and otherwise its start, up to the end of a sentence."""
    if fits(text, model, max_tokens):
        return text
    window = text[: max_tokens * MAX_CHARACTERS_PER_TOKEN]
    for pattern in ENDS:
        ends = [match.end() for match in pattern.finditer(window)]
        fitting = bisect_right(ends, max_tokens, key=lambda end: model.count_tokens(text[:end]))
        if fitting:
            return text[: ends[fitting - 1]]
    return ""
