"""The grammar of a required call. It is plain JSON, so it serves every model and backend."""

import json
from typing import Any

from ...boundary import Grammar, Tool, ToolUse
from ..grammars import LENIENT, compile_grammar


def call_grammar(use: ToolUse) -> Grammar | None:
    if not (tools := [tool for tool in use.tools if tool.name in use.required]):
        return None
    schema = {
        "anyOf": [_call(tool, f"#/$defs/tool{n}") for n, tool in enumerate(tools)],
        "$defs": {f"tool{n}": _arguments(tool, f"#/$defs/tool{n}") for n, tool in enumerate(tools)},
        "x-guidance": LENIENT,
    }
    return compile_grammar("json_schema", json.dumps(schema), "tools")


def _call(tool: Tool, place: str) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {"name": {"const": tool.name}, "arguments": {"$ref": place}},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }


def _arguments(tool: Tool, place: str) -> Any:
    """Its references must follow it to its new place."""
    schema = {"type": "object", "additionalProperties": False, **tool.parameters}
    return json.loads(json.dumps(schema).replace('"$ref": "#', f'"$ref": "{place}'))
