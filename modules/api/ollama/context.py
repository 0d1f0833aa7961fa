"""The `context` of /api/generate: a list of numbers that holds the conversation so far.

It spells the turns as JSON and not as token ids, so it works with any template and any model.
"""

import json
from collections.abc import Sequence
from typing import Literal

from pydantic import TypeAdapter

from ...chat.prompt.turns import Turn

_TURNS = TypeAdapter(list[tuple[Literal["system", "user", "assistant"], str]])


def write_context(turns: Sequence[Turn]) -> list[int]:
    pairs = [(turn.role, turn.text) for turn in turns]
    return list(json.dumps(pairs, ensure_ascii=False).encode())


def read_context(context: list[int]) -> list[Turn] | None:
    """Returns the turns, or None if the numbers were not written here."""
    try:
        pairs = _TURNS.validate_json(bytes(context)) if context else []
    except ValueError:
        return None
    return [Turn(role, text) for role, text in pairs]
