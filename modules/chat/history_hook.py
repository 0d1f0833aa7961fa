"""Shows a conversation to extensions as plain messages, and takes it back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..generation.hooks import Context, Hooks
from .turns import Turn


class _Message(dict[str, str]):
    """One that a hook passes on keeps what it does not show, such as images and calls."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(role=turn.role, content=turn.text)
        self.turn = turn


def hooked_turns(turns: Sequence[Turn], hooks: Hooks, context: Context) -> list[Turn]:
    messages = hooks.apply("history", list(map(_Message, turns)), context, _checked)
    return [message.turn for message in messages]


def _checked(messages: Any) -> list[_Message]:
    checked = []
    for message in messages:
        role, text = message["role"], message["content"]
        old = getattr(message, "turn", Turn("user", ""))
        if role not in ("system", "user", "assistant", old.role) or not isinstance(text, str):
            raise ValueError("a message needs a known role, and text as its content")
        checked.append(_Message(replace(old, role=role, text=text)))
    return checked
