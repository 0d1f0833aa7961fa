"""A conversation as plain turns, and the plainer shapes that strict templates need."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ..boundary import Image
from ..callbacks import ToolCall
from ..store.records import Content, Message, Role

# Stands in for the user before a greeting, where a template insists that the user speaks first.
OPENER = "(The conversation begins.)"


@dataclass(frozen=True)
class Turn:
    role: Role | Literal["tool"]
    text: str
    reasoning: str = ""
    message_id: int | None = None
    images: tuple[Image, ...] = ()
    # An assistant's; or for a tool's turn, the one that it answers.
    calls: tuple[ToolCall, ...] = ()


NEW_REPLY = Turn("assistant", "")


def turns_of(messages: list[Message]) -> list[Turn]:
    turns = (Turn(m.role, m.text, message_id=m.id, images=m.images) for m in messages)
    return [turn for turn in turns if turn.text or turn.images]


def begun(content: Content) -> Turn:
    return Turn(content.role, content.text, content.reasoning)


def arrangements(turns: list[Turn]) -> Iterator[list[Turn]]:
    """The conversation as it is, then in ever plainer shapes."""
    yield turns
    folds: tuple[Callable[[list[Turn]], list[Turn]], ...] = (
        _one_call_at_a_time,
        _notes_as_user,
        _user_first,
        _system_as_user,
    )
    for fold in folds:
        turns = _merge_neighbours(fold(turns))
        yield turns


def widely_accepted(turns: list[Turn]) -> list[Turn]:
    """For a template that cannot be tried: a system prompt, then both sides in turn."""
    return _merge_neighbours(_user_first(_notes_as_user(turns)))


def leading_system_turns(turns: list[Turn]) -> int:
    return next((i for i, turn in enumerate(turns) if turn.role != "system"), len(turns))


def _one_call_at_a_time(turns: list[Turn]) -> list[Turn]:
    result: list[Turn] = []
    answered = {call.id for turn in turns if turn.role == "tool" for call in turn.calls}
    postponed: set[str] = set()
    for turn in turns:
        if turn.role == "assistant" and len(turn.calls) > 1:
            postponed |= answered & {call.id for call in turn.calls}
            turn = replace(turn, calls=tuple(c for c in turn.calls if c.id not in postponed))
        elif turn.role == "tool" and turn.calls[0].id in postponed:
            result.append(Turn("assistant", "", calls=turn.calls))
        result += [turn] if turn.text or turn.calls or turn.role != "assistant" else []
    return result


def _notes_as_user(turns: list[Turn]) -> list[Turn]:
    start = leading_system_turns(turns)
    return turns[:start] + _system_as_user(turns[start:])


def _user_first(turns: list[Turn]) -> list[Turn]:
    start = leading_system_turns(turns)
    if start < len(turns) and turns[start].role == "user":
        return turns
    return [*turns[:start], Turn("user", OPENER), *turns[start:]]


def _system_as_user(turns: list[Turn]) -> list[Turn]:
    return [replace(turn, role="user") if turn.role == "system" else turn for turn in turns]


def _merge_neighbours(turns: list[Turn]) -> list[Turn]:
    merged: list[Turn] = []
    for turn in turns:
        if merged and merged[-1].role == turn.role != "tool":
            last = merged.pop()
            text = "\n\n".join(filter(None, [last.text, turn.text]))
            images, calls = last.images + turn.images, last.calls + turn.calls
            turn = replace(turn, text=text, images=images, calls=calls)
        merged.append(turn)
    return merged
