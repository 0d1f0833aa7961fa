"""Runs the extensions' history hooks, which see a conversation as plain messages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...generation.hooks import Context, Hooks
from .turns import Turn


class _Message(dict[str, str]):
    """A turn as a hook sees it. If the hook passes it on, its images and calls are kept."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(role=turn.role, content=turn.text)
        self.turn = turn


def hooked_turns(turns: Sequence[Turn], hooks: Hooks, context: Context) -> list[Turn]:
    """Returns the turns as the history hooks leave them."""
    messages = [_Message(turn) for turn in turns]
    messages = hooks.apply("history", messages, context, partial(_validate, turns))
    return [message.turn for message in messages]


def _validate(turns: Sequence[Turn], given: Any) -> list[_Message]:
    """Checks the messages that a hook returned, and links each to its turn again."""
    checked = []
    messages = list(given)
    for message, origin in zip(messages, _original_turns(turns, messages), strict=True):
        role = message["role"]
        text = message["content"]
        old = getattr(message, "turn", origin)
        if role not in ("system", "user", "assistant", old.role) or not isinstance(text, str):
            raise ValueError("a message needs a known role, and text as its content")
        checked.append(_Message(replace(old, role=role, text=text)))
    return checked


def _original_turns(turns: Sequence[Turn], messages: list[Any]) -> Iterator[Turn]:
    """Yields the turn that each message came from, for messages that a hook has made anew.

    They are matched by position if the roles are in the same order as before, and otherwise by
    text. Hooks often add system messages, so those are always matched by text.
    """
    unmatched = list(turns)
    roles = [message["role"] for message in messages if message["role"] != "system"]
    has_same_roles = roles == [turn.role for turn in turns if turn.role != "system"]
    for message in messages:
        by_position = has_same_roles and message["role"] != "system"
        for turn in unmatched:
            if turn.role == message["role"] and (by_position or turn.text == message["content"]):
                unmatched.remove(turn)
                yield turn
                break
        else:
            yield Turn("user", "")
