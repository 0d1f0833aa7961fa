"""Puts the summary of a chat's old turns into its prompt."""

from collections.abc import Sequence

from ...generation.models.handle import ModelHandle
from .sections import Section
from .turns import Turn

HEADING = "A summary of the conversation's earlier part:\n"


def summary_sections(old_turns: Sequence[Turn], model: ModelHandle, room: int) -> list[Section]:
    """Returns the latest summary among the turns before the cut line, if there is room for it."""
    summaries = [turn.summary for turn in old_turns if turn.summary]
    if not summaries or model.count_tokens(HEADING + summaries[-1]) > room:
        return []
    return [Section("summary", HEADING + summaries[-1])]
