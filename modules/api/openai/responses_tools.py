"""The kinds of tool in the Responses API. The model sees each of them as a plain function."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, model_validator
from pydantic_core import from_json

from ...callbacks import ToolCall
from ...client_requests.base import LenientBody
from ...client_requests.tools import Function, ToolName, client_tools
from ...types import Tool

ToolKind = Literal["function", "custom", "tool_search"]

# The namespace of all tools that are not in another.
DEFAULT_NAMESPACE = "functions"
TOOL_SEARCH = "tool_search"
# A custom tool takes free text, which the model writes as this one argument.
INPUT = "input"
INPUT_SCHEMA = {"type": "object", "properties": {INPUT: {"type": "string"}}, "required": [INPUT]}


class InputFormat(LenientBody):
    """The format of a custom tool's text. The model is told of a grammar, but not held to it."""

    type: str = "text"
    syntax: str = ""
    definition: str = ""


class SingleTool(Function):
    """A function, a custom tool or the client's tool search, with its fields at the top level."""

    type: ToolKind
    format: InputFormat | None = None

    @model_validator(mode="before")
    @classmethod
    def _name_the_search(cls, data: Any) -> Any:
        is_search = isinstance(data, dict) and data.get("type") == TOOL_SEARCH
        return {**data, "name": TOOL_SEARCH} if is_search else data

    @property
    def tool(self) -> Tool:
        if self.type != "custom":
            return super().tool
        lines = [self.description, f"Pass the whole text as the argument `{INPUT}`."]
        if self.format and self.format.definition:
            lines += [f"It must match this {self.format.syntax} grammar:", self.format.definition]
        return Tool(self.name, "\n".join(lines).strip(), INPUT_SCHEMA)


class Namespace(LenientBody):
    """A named group of tools, such as those of one MCP server."""

    type: Literal["namespace"]
    name: ToolName
    description: str = ""
    tools: Annotated[
        list[SingleTool], BeforeValidator(partial(client_tools, ("function", "custom")))
    ] = []


Tools = Annotated[
    list[SingleTool | Namespace],
    BeforeValidator(partial(client_tools, ("function", "custom", "namespace", TOOL_SEARCH))),
]


@dataclass(frozen=True)
class OfferedTool:
    """A tool as the model sees it, with the kind and the names by which the client knows it."""

    tool: Tool
    kind: ToolKind
    name: str
    namespace: str = ""


def qualified_name(namespace: str, name: str) -> str:
    """Returns the name by which the model knows a tool."""
    if namespace in ("", DEFAULT_NAMESPACE):
        return name
    return f"{namespace.rstrip('_')}__{name}"


def offered_by_name(listed: Iterable[SingleTool | Namespace]) -> dict[str, OfferedTool]:
    """Returns all tools, by the names that the model knows. Of two with one name, the last wins."""
    offered: list[OfferedTool] = []
    for entry in listed:
        if isinstance(entry, Namespace):
            offered += _members(entry)
        else:
            offered.append(OfferedTool(entry.tool, entry.type, entry.name))
    return {each.tool.name: each for each in offered}


def _members(namespace: Namespace) -> Iterator[OfferedTool]:
    for position, member in enumerate(namespace.tools):
        tool = replace(member.tool, name=qualified_name(namespace.name, member.name))
        # A namespace's description can be long, so only its first tool carries it.
        if position == 0 and namespace.description:
            tool = replace(tool, description=f"{namespace.description}\n\n{tool.description}")
        yield OfferedTool(tool, member.type, member.name, namespace.name)


def partial_input(arguments_text: str) -> str:
    """Returns a custom tool's text, as far as the JSON of the call's arguments has been written."""
    try:
        text = from_json(arguments_text, allow_partial="trailing-strings")[INPUT]
    except (ValueError, KeyError, TypeError):
        return ""
    return text if isinstance(text, str) else ""


def whole_input(call: ToolCall) -> str:
    """Returns a custom tool's text, also where the model has given it another name."""
    values = [call.arguments.get(INPUT), *call.arguments.values()]
    return next((value for value in values if isinstance(value, str)), call.arguments_text)
