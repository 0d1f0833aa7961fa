"""Collects any dialect's messages into turns in which every tool call has exactly one result."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from ..callbacks import ToolCall
from ..chat.prompt.turns import NEW_REPLY, NO_RESULT, Turn
from ..errors import BadInput
from .content import Content, as_text
from .tools import as_tool_name

# Claude Code starts its system prompt with this, and proxies pass it on in other dialects. It has a
# checksum of the whole request, so no prompt with it would ever be found in the prefix cache.
BILLING_HEADER = re.compile(r"^x-anthropic-billing-header:(?: *\w+=[^;\s]*;?)*\s*", re.MULTILINE)
# Far more than an agent's longest session. Matching and formatting them takes quadratic time.
MAX_ITEMS = 20_000


class PastCall(NamedTuple):
    """A tool call as a client sends it back. Any of its fields may be invalid."""

    name: str
    arguments: Any
    id: str = ""


@dataclass
class _Entry:
    turn: Turn
    # The results of the turn's calls, by the call's position.
    results: dict[int, Content] = field(default_factory=dict)


class History:
    """Takes a conversation's messages in the order in which a client has sent them."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._last_reply: _Entry | None = None
        self._call_count = 0
        self._item_count = 0
        # Why the newest message could not be read whole, if it is a question from the user.
        self._problem: BadInput | None = None

    def add_message(self, role: Literal["system", "developer", "user"], content: Content) -> None:
        self._count_item()
        # Agents pass on a tool's images and files in a message of the user's, after its result.
        follows_tool = bool(self._entries and self._entries[-1].turn.calls)
        self._problem = content.problem if role == "user" and not follows_tool else None
        if role == "user":
            turn = Turn("user", content.text, images=content.images)
        else:
            turn = Turn("system", BILLING_HEADER.sub("", content.text), images=content.images)
        self._entries.append(_Entry(turn))

    def add_reply(
        self,
        content: Content,
        reasoning: str = "",
        calls: Sequence[PastCall] = (),
        is_partial: bool = False,
    ) -> None:
        """Adds a message of the assistant's.

        It extends a reply directly before it if it `is_partial`, or if that awaits its results.
        """
        if not calls:  # which are counted themselves
            self._count_item()
        self._problem = None
        reply = self._last_reply
        is_open = reply is not None and reply is self._entries[-1] and not reply.results
        if reply is None or not (is_open and (is_partial or reply.turn.calls)):
            reply = _Entry(NEW_REPLY)
            self._entries.append(reply)
            self._last_reply = reply
        turn = reply.turn
        reply.turn = Turn(
            "assistant",
            "\n\n".join(filter(None, [turn.text, content.text])),
            "\n\n".join(filter(None, [turn.reasoning, reasoning])),
            images=turn.images + content.images,
            calls=(*turn.calls, *map(self._tool_call, calls)),
        )

    def add_result(self, content: Content, call_id: str = "", name: str = "") -> None:
        """Adds a tool's result. Without an id, it answers the first open call of that name.

        A result that answers no open call of the last reply becomes a message of the user's.
        """
        self._count_item()
        self._problem = None
        reply = self._last_reply or _Entry(NEW_REPLY)
        for position, call in enumerate(reply.turn.calls):
            matches = call.id == call_id if call_id else name in ("", call.name)
            if matches and position not in reply.results:
                reply.results[position] = content
                return
        lines = [f"(The result of an earlier call of {name or 'a tool'}:)", content.text]
        lines += ["(Here was an image.)"] * len(content.images)
        self._entries.append(_Entry(Turn("user", "\n".join(filter(None, lines)))))

    def turns(self) -> list[Turn]:
        """Returns the turns. Raises BadInput if part of the new question could not be read."""
        if self._problem:
            raise self._problem
        return [turn for entry in self._entries for turn in _with_results(entry)]

    def _count_item(self) -> None:
        self._item_count += 1
        if self._item_count > MAX_ITEMS:
            raise BadInput(
                f"The conversation has more than the limit of {MAX_ITEMS:,} messages, tool calls "
                "and results. Leave out the oldest.",
                "messages",
            )

    def _tool_call(self, call: PastCall) -> ToolCall:
        self._count_item()
        self._call_count += 1
        # Some templates print ids, so a random one would defeat the prefix cache.
        call_id = call.id or f"call_without_id_{self._call_count}"
        name = as_tool_name(call.name)
        try:
            return ToolCall.of(name, call.arguments, call_id)
        except (ValueError, RecursionError):
            return ToolCall(call_id, name, {"invalid_arguments": as_text(call.arguments)})


def _with_results(entry: _Entry) -> Iterator[Turn]:
    """Yields a turn, and then its results in the order of its calls.

    Most templates print no ids, so only its position tells which call a result answers.
    """
    yield entry.turn
    for position, call in enumerate(entry.turn.calls):
        result = entry.results.get(position, Content(NO_RESULT))
        yield Turn("tool", result.text, images=result.images, calls=(call,))


def split_unfinished(turns: list[Turn], continues: bool) -> tuple[list[Turn], Turn]:
    """Returns the finished turns, and the start of the reply.

    With `continues`, a last turn from the assistant is that start.
    """
    if continues and turns and turns[-1].role == "assistant":
        return turns[:-1], replace(turns[-1], images=())
    return turns, NEW_REPLY
