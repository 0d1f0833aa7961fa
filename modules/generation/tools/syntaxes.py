"""The ways in which model families write a tool call. Any model may use any of them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...boundary import Tool

Json = dict[str, Any]
# Gets the text behind a match. Returns calls, as `name` and `arguments`, and how far it read.
Reader = Callable[[re.Match[str], str, Sequence[Tool]], tuple[list[Json], int]]


@dataclass(frozen=True)
class Syntax:
    start: str
    read: Reader
    # What may close it.
    end: str = ""


def _json_value(text: str) -> tuple[Any, int]:
    return json.JSONDecoder(strict=False).raw_decode(text)


def _whole_in_json(_: re.Match[str], text: str, tools: Sequence[Tool]) -> tuple[list[Json], int]:
    value, length = _json_value(text)
    calls = [
        {"name": call["name"], "arguments": call.get("arguments", call.get("parameters", {}))}
        for call in (value if isinstance(value, list) else [value])
    ]
    return calls, length


def _arguments_in_json(
    start: re.Match[str], text: str, tools: Sequence[Tool]
) -> tuple[list[Json], int]:
    arguments, length = _json_value(text)
    return [{"name": start["name"], "arguments": arguments}], length


def _through_transformers(
    closing: str, form: Json, start: re.Match[str], text: str, tools: Sequence[Tool]
) -> tuple[list[Json], int]:
    """Its parser gives a value that is written as text the type that the tool's schema has."""
    from transformers.utils.chat_parsing import parse_response

    body = text[: text.index(closing)]
    call = {"type": "function", "function": {"name": start["name"], "arguments": "{content}"}}
    field = {"open": "\0", "close": closing, "repeats": True, "transform": call, **form}
    template = {"start_anchor": "\0\0", "fields": {"tool_calls": field}}
    documents: list[Any] = [tool.document() for tool in tools]
    parsed = parse_response(f"\0{body} {closing}", template, prefix="", tools=documents)
    return [each["function"] for each in parsed["tool_calls"]], len(body) + len(closing)


def _tagged(closing: str, pattern: str) -> Reader:
    form = {"content": "xml-inline", "content_args": {"tag_pattern": pattern}}
    return partial(_through_transformers, closing, form)


NAME = r"(?P<name>[\w.:-]+)"
_GEMMA_JSON = {"unquoted_keys": True, "string_delims": [['<|"|>', '<|"|>']]}
SYNTAXES = (
    # Hermes, Qwen, SmolLM3, and models whose template has no tools.
    Syntax(r"<tool_call>\s*(?=[\[{])", _whole_in_json, "</tool_call>"),
    # Qwen3-Coder and Qwen3.5.
    Syntax(
        rf"(<tool_call>\s*)?<function={NAME}>",
        _tagged("</function>", r"<parameter=(?P<key>[^>\n]+)>\n?(?P<value>.*?)\n?</parameter>"),
        "</tool_call>",
    ),
    # GLM.
    Syntax(
        rf"<tool_call>{NAME}",
        _tagged(
            "</tool_call>",
            r"<arg_key>(?P<key>.*?)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>",
        ),
    ),
    # Gemma 4.
    Syntax(
        rf"<\|tool_call>call:{NAME}",
        partial(
            _through_transformers, "<tool_call|>", {"content": "json", "content_args": _GEMMA_JSON}
        ),
    ),
    # Mistral, in its older and newer form.
    Syntax(r"\[TOOL_CALLS\]\s*(?=[\[{])", _whole_in_json),
    Syntax(rf"\[TOOL_CALLS\]{NAME}(\[CALL_ID\]\w*)?\[ARGS\]\s*", _arguments_in_json),
    # DeepSeek.
    Syntax(
        rf"(<｜tool▁calls▁begin｜>)?<｜tool▁call▁begin｜>(function<｜tool▁sep｜>)?{NAME}"
        r"(\s*```json|<｜tool▁sep｜>)\s*",
        _arguments_in_json,
        r"(```)?<｜tool▁call▁end｜>(<｜tool▁calls▁end｜>)?",
    ),
    # gpt-oss.
    Syntax(
        rf"(<\|channel\|>\w+)? ?to=functions\.{NAME}[^{{]{{0,80}}?<\|message\|>\s*",
        _arguments_in_json,
    ),
    # Llama 3, and a call that a grammar has forced.
    Syntax(r"(<\|python_tag\|>|^\s*;?)\s*(?=\{)", _whole_in_json),
)
# From any of these on, a reply is held back.
OPENINGS = (
    *("<tool_call>", "<function=", "<|tool_call>", "[TOOL_CALLS]", "<|python_tag|>"),
    *("<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>", "<|channel|>", " to=functions."),
    "to=functions.",
)
# Special tokens inside a call, which are otherwise silent.
INNER_TAGS = (
    *("</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "<tool_call|>"),
    *(
        '<|"|>',
        "[ARGS]",
        "[CALL_ID]",
        "<｜tool▁sep｜>",
        "<｜tool▁call▁end｜>",
        "<｜tool▁calls▁end｜>",
    ),
    *("<|message|>", "<|constrain|>"),
)
# A model that writes one of these is waiting for the result, or about to make it up.
ENDINGS = ("<tool_response>", "<|tool_response>", "<|call|>", "<|observation|>", "<|eom_id|>")
