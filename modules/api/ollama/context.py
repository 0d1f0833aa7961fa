"""The `context` of /api/generate: a list of numbers that holds the conversation so far.

It spells the turns as JSON and not as token ids, so it works with any template and any model.
"""

import json
from collections.abc import Sequence
from typing import Literal

from pydantic import TypeAdapter

from ...chat.prompt.turns import Turn, leading_system_turns
from ...web.body_validation import MAX_SEPARATORS

# The rest is for the other fields of the request that brings it back.
MAX_NUMBERS = MAX_SEPARATORS - 10_000
_TURNS = TypeAdapter(list[tuple[Literal["system", "user", "assistant"], str]])


def write_context(turns: Sequence[Turn]) -> list[int]:
    """Returns the system prompt, and as many of the newest turns as a request can bring back."""
    pairs = [json.dumps([turn.role, turn.text], ensure_ascii=False).encode() for turn in turns]
    oldest = leading_system_turns(list(turns))
    size = sum(len(pair) + 1 for pair in pairs)
    while size > MAX_NUMBERS and oldest < len(pairs):
        size -= len(pairs.pop(oldest)) + 1
    return list(b"[" + b",".join(pairs) + b"]")


def read_context(context: list[int]) -> list[Turn] | None:
    """Returns the turns, or None if the numbers were not written here."""
    try:
        pairs = _TURNS.validate_json(bytes(context)) if context else []
    except ValueError:
        return None
    return [Turn(role, text) for role, text in pairs]
