"""Writes chats as JSON Lines for other trainers: OpenAI's messages, and TRL's preference pairs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...chat.prompt.lorebook_scan import LoreScanner
from ...chat.prompt.sections import arrange, context_sections
from ...chat.prompt.turns import Turn
from ...errors import BadInput
from ...generation.budget import BYTES_PER_TOKEN
from ...types import Json
from .chat_examples import PreferencePair
from .examples import Example

# An export is for no model in particular, so lorebooks get the budget of a usual context.
LORE_CONTEXT = 8192


def training_set(examples: Iterable[Example]) -> bytes:
    """A reply that is not learnt has a weight of 0, which is OpenAI's way to say so."""
    rows = []
    for example in examples:
        last = max(example.learnt)
        learnt_ids = {example.turns[index].message_id for index in example.learnt}
        messages = []
        for turn in [*_with_context(example, example.turns[:last]), example.turns[last]]:
            is_only_read = turn.role == "assistant" and turn.message_id not in learnt_ids
            messages.append(_message(turn) | ({"weight": 0} if is_only_read else {}))
        rows.append({"messages": messages, **_tools(example)})
    return _json_lines(rows)


def preference_set(pairs: Iterable[PreferencePair]) -> bytes:
    rows = []
    for pair in pairs:
        prompt = _with_context(pair.prompt, pair.prompt.turns)
        rows.append(
            {
                "prompt": [_message(replace(turn, reasoning="")) for turn in prompt],
                "chosen": list(map(_message, pair.chosen)),
                "rejected": list(map(_message, pair.rejected)),
                **_tools(pair.prompt),
            }
        )
    if not rows:
        raise BadInput("No reply in these chats has another version. Retry or edit one first.")
    return _json_lines(rows)


def _with_context(example: Example, history: Sequence[Turn]) -> list[Turn]:
    """Adds the system prompt, the character and the lore that the next reply is given."""
    context = example.context
    texts = [turn.text for turn in history if turn.text]
    scanner = LoreScanner(texts, context.fill, _rough_token_count, LORE_CONTEXT)
    lore = scanner.read(context.all_lorebooks)
    return arrange(context_sections(context, lore, is_script=False), history)


def _rough_token_count(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN


def _message(turn: Turn) -> Json:
    message: Json = {"role": turn.role, "content": turn.text}
    if turn.role == "tool":
        message["tool_call_id"] = turn.calls[0].id
    elif turn.calls:
        message["tool_calls"] = [call.document() for call in turn.calls]
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    return message


def _tools(example: Example) -> Json:
    return {"tools": [tool.document() for tool in example.tools]} if example.tools else {}


def _json_lines(rows: Iterable[Json]) -> bytes:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
