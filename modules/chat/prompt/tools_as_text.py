"""Writes tools, calls and results as plain turns, for a template that does not support tools."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ...callbacks import ToolCall
from ...types import Tool
from .turns import Turn, leading_system_turns

TOOLS_PROMPT = """You can call these tools:
{tools}

To call one, write this and stop. Its result will follow.
<tool_call>
{{"name": "the tool's name", "arguments": {{"an argument's name": "its value"}}}}
</tool_call>"""


def tools_as_text(turns: Sequence[Turn], tools: Sequence[Tool]) -> list[Turn]:
    """Returns the turns with calls and results as text, and the tools in the system message."""
    plain = [_as_plain_turn(turn) for turn in turns]
    if not tools:
        return plain
    definitions = "\n".join(json.dumps(vars(tool), ensure_ascii=False) for tool in tools)
    tools_prompt = TOOLS_PROMPT.format(tools=definitions)
    start = leading_system_turns(plain)
    system = "\n\n".join([*(turn.text for turn in plain[:start]), tools_prompt])
    return [Turn("system", system), *plain[start:]]


def calls_in_text(turns: list[Turn], template: str) -> list[Turn]:
    """Moves calls into their turns' text, for a template that lists tools but prints no calls.

    Its model then sees earlier calls in its own syntax, and the prompt's start stays the same.
    """
    writers = [write for cue, write in CALL_WRITERS.items() if cue in template]
    if "tool_calls" in template or not writers:
        return turns
    return [
        replace(turn, text=turn.text + writers[0](turn.calls), calls=())
        if turn.role == "assistant" and turn.calls
        else turn
        for turn in turns
    ]


def _lfm_calls(calls: Sequence[ToolCall]) -> str:
    written = []
    for call in calls:
        arguments = ", ".join(f"{key}={value!r}" for key, value in call.arguments.items())
        written.append(f"{call.name}({arguments})")
    return f"<|tool_call_start|>[{', '.join(written)}]<|tool_call_end|>"


def _granite_calls(calls: Sequence[ToolCall]) -> str:
    documents = [{"name": call.name, "arguments": call.arguments} for call in calls]
    return f"<|tool_call|>{json.dumps(documents, ensure_ascii=False)}"


# Each by a text that only its family's templates hold.
CALL_WRITERS = {"List of tools: ": _lfm_calls, "<|tool_call|>": _granite_calls}


def _as_plain_turn(turn: Turn) -> Turn:
    if turn.role == "tool":
        text = f"<tool_response>\n{turn.text}\n</tool_response>"
        return replace(turn, role="user", text=text, calls=())
    texts = [turn.text] if turn.text else []
    for call in turn.calls:
        call_json = json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
        texts.append(f"<tool_call>\n{call_json}\n</tool_call>")
    return replace(turn, text="\n".join(texts), calls=())
