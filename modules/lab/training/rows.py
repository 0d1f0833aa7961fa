"""Reads one row of a data set, in OpenAI's, ShareGPT's, Alpaca's or TRL's form.

Unlike a client's history, a row that is not understood is refused, because it would be learnt.
"""

import json
from dataclasses import replace
from typing import Any

from ...callbacks import ToolCall
from ...chat.prompt.turns import Turn
from ...errors import BadInput
from ...library.serialization import plain_keys
from ...types import Image, Json, Tool
from .examples import Example, answers_to_text, as_text_only

ROLES: dict[str, Any] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
}
TEXT_PARTS = ("text", "input_text", "output_text")
IMAGE_PARTS = ("image", "image_url", "input_image")
# Images are not trained on, so only their place is kept.
UNREAD_IMAGE = Image("image/png", b"")
UNKNOWN_FORM = (
    'a row needs "messages" (OpenAI), "conversations" (ShareGPT), "instruction" and "output" '
    '(Alpaca), "prompt" and "completion", or "text"'
)


def read_row(row: Any, origin: str) -> Example:
    try:
        if not isinstance(row, dict):
            raise BadInput("a row must be a JSON object")
        return _example(plain_keys(row), origin)
    except BadInput as error:
        raise BadInput(f"{origin}: {error}.") from None


def _example(row: Json, origin: str) -> Example:
    found = _context_and_messages(row)
    if found is None:
        if "text" not in row:
            raise BadInput(UNKNOWN_FORM)
        return Example(origin, text=_required_text(row, "text"))

    context, messages = found
    system = _text(row, "system")
    if system.strip():
        context = [{"role": "system", "content": system}, *context]
    turns: list[Turn] = []
    wanted = set()
    for index, message in enumerate([*context, *messages]):
        turns.append(_turn(message, turns))
        if index >= len(context) and message.get("weight") != 0:
            wanted.add(index)
    roles = [turn.role for turn in turns]
    if "user" not in roles or "assistant" not in roles[roles.index("user") :]:
        raise BadInput("it needs a message from the user, and then a reply from the assistant")
    learnt = frozenset(wanted & answers_to_text(turns))
    return Example(origin, list(map(as_text_only, turns)), learnt, tools=_tools(row))


def _context_and_messages(row: Json) -> tuple[list[Any], list[Any]] | None:
    """Returns the messages that are only read, and those whose replies are learnt."""
    for key in ("messages", "conversations", "conversation"):
        if key in row:
            if not isinstance(row[key], list):
                raise BadInput(f'"{key}" must be a list of messages')
            return [], row[key]
    if "instruction" in row:
        parts = [_text(row, "instruction"), _text(row, "input")]
        question = "\n\n".join(part for part in parts if part.strip())
        key = "response" if "response" in row and "output" not in row else "output"
        return [], [*_history(row), *_exchange(question, _required_text(row, key))]
    for key in ("chosen", "completion"):
        if key in row and "prompt" in row:
            return _as_messages(row["prompt"], "user"), _as_messages(row[key], "assistant")
    return None


def _exchange(question: Any, answer: Any) -> list[Json]:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def _history(row: Json) -> list[Json]:
    """Reads the earlier exchanges that some files in Alpaca's form have."""
    pairs = row.get("history") or []
    if not isinstance(pairs, list) or any(type(p) is not list or len(p) != 2 for p in pairs):
        raise BadInput('"history" must be a list of pairs of a question and its answer')
    return [message for pair in pairs for message in _exchange(*pair)]


def _as_messages(value: Any, role: str) -> list[Any]:
    return value if isinstance(value, list) else [{"role": role, "content": value}]


def _text(fields: Json, key: str) -> str:
    value = fields.get(key)
    if type(value) in (int, float):  # a spreadsheet's export writes answers such as 42 like that
        return str(value)
    if not isinstance(value, str | None):
        raise BadInput(f'"{key}" must be text')
    return value or ""


def _required_text(fields: Json, key: str) -> str:
    text = _text(fields, key)
    if not text.strip():
        raise BadInput(f'"{key}" is missing or empty')
    return text


def _turn(message: Any, earlier: list[Turn]) -> Turn:
    if not isinstance(message, dict):
        raise BadInput("each message must be an object, with a role and its content")
    message = plain_keys(message)
    speaker = _required_text(message, "from" if "from" in message else "role").strip().lower()
    if speaker not in ROLES:
        raise BadInput(f'the role "{speaker[:40]}" is not system, user, assistant or tool')
    role = ROLES[speaker]
    turn = _content(role, message, "value" if "value" in message else "content")
    if role == "system":
        # It stays in the prompt when a long conversation loses its oldest turns.
        return replace(turn, is_pinned=True)
    if role == "tool":
        return replace(turn, calls=(_answered_call(message, earlier),))
    if speaker == "function_call":
        turn = Turn(role, "", calls=_calls(_parsed(turn.text, "a function call"), earlier))
    elif role == "assistant":
        calls = _calls(message.get("tool_calls") or message.get("function_call") or [], earlier)
        reasoning = _text(message, "reasoning_content") or _text(message, "thinking")
        turn = replace(turn, calls=calls, reasoning=reasoning)
    if not (turn.text.strip() or turn.calls or turn.images):
        raise BadInput(f"a message from the {role} is empty")
    return turn


def _content(role: Any, message: Json, key: str) -> Turn:
    parts = message.get(key)
    if not isinstance(parts, list):
        return Turn(role, _text(message, key))
    texts = []
    images = []
    for part in parts:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in TEXT_PARTS:
            texts.append(_text(part, "text"))
        elif kind in IMAGE_PARTS:
            images.append(UNREAD_IMAGE)
        else:
            raise BadInput('each part of a message must have the type "text" or "image_url"')
    return Turn(role, "\n".join(texts), images=tuple(images))


def _parsed(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise BadInput(f"{what} is not valid JSON") from None


def _function(entry: Any, what: str) -> Json:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise BadInput(f"{what} has no name")
    return function


def _calls(entries: Any, earlier: list[Turn]) -> tuple[ToolCall, ...]:
    calls = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        function = _function(entry, "a tool call")
        call_id = _text(entry, "id") or f"call_{len(earlier)}_{number}"
        try:
            calls.append(ToolCall.of(function["name"], function.get("arguments", {}), call_id))
        except (ValueError, RecursionError):
            raise BadInput("the arguments of a tool call must be a JSON object") from None
    return tuple(calls)


def _answered_call(message: Json, earlier: list[Turn]) -> ToolCall:
    """Returns the call that a result names, or else the first that has no result yet."""
    open_calls: list[ToolCall] = []
    for turn in earlier:
        if turn.role == "assistant":
            open_calls = list(turn.calls)
        elif turn.role == "tool":
            open_calls.remove(turn.calls[0])
    if not open_calls:
        raise BadInput("a tool's result follows no call")
    named = [call for call in open_calls if call.id == message.get("tool_call_id")]
    return (named or open_calls)[0]


def _tools(row: Json) -> tuple[Tool, ...]:
    entries = row.get("tools") or row.get("functions") or []
    if isinstance(entries, str):
        entries = _parsed(entries, '"tools"')
    if not isinstance(entries, list):
        raise BadInput('"tools" must be a list')
    tools = []
    for entry in entries:
        function = _function(entry, "a tool")
        tool = Tool(function["name"], _text(function, "description"))
        parameters = function.get("parameters")
        tools.append(replace(tool, parameters=parameters) if isinstance(parameters, dict) else tool)
    return tuple(tools)
