"""The tools that a request offers, and which of them the model must call."""

import logging
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from ..errors import BadInput
from ..types import Tool, ToolUse
from .base import JsonObject, LenientBody

log = logging.getLogger(__name__)

NAME_CHARACTERS = "A-Za-z0-9_.:-"
ToolName = Annotated[str, Field(pattern=f"^[{NAME_CHARACTERS}]{{1,128}}$")]


class Function(LenientBody):
    """A function that the model may call, with a JSON schema of its parameters."""

    name: ToolName
    description: str = ""
    parameters: JsonObject = Field(default_factory=dict)
    # Arguments are held to the schema only when a call is required, whatever this says.
    strict: bool = False

    @property
    def tool(self) -> Tool:
        schema = {"type": "object", "properties": {}, **self.parameters}
        return Tool(self.name, self.description, schema)


class FunctionTool(LenientBody):
    type: Literal["function"] = "function"
    function: Function


def as_tool_name(name: str) -> str:
    """Returns any text as a valid name for a tool."""
    return re.sub(f"[^{NAME_CHARACTERS}]", "_", name) or "unnamed"


def client_tools(kinds: tuple[str, ...], listed: Any) -> Any:
    """Keeps the tools whose type is among `kinds`, which the client runs itself.

    Hosted tools, such as web search, would be for the server to run. They are logged and dropped.
    """
    if not isinstance(listed, list):
        return listed
    hosted = [tool for tool in listed if _is_hosted(tool, kinds)]
    if hosted:
        log.warning("Tools that are left out: %s", ascii([tool["type"] for tool in hosted])[:500])
    return [tool for tool in listed if not _is_hosted(tool, kinds)]


def _is_hosted(tool: Any, kinds: tuple[str, ...]) -> bool:
    if not isinstance(tool, dict):
        return False
    if tool.get("type") == "tool_search" and tool.get("execution") != "client":
        return True
    return tool.get("type") not in (*kinds, None)


def tool_use(tools: Iterable[Tool], choice: str, name: str | None, is_parallel: bool) -> ToolUse:
    """Returns the tools to offer the model, and those of which it must call one.

    `choice` is "none", "auto" or "required". `name` requires one particular tool.
    """
    offered = tuple(tools) if choice != "none" else ()
    names = tuple(tool.name for tool in offered)
    if name is not None and name not in names:
        raise BadInput(f"tool_choice names {name!r}, which is not among the tools.", "tool_choice")
    if choice == "required" and not names:
        raise BadInput("tool_choice requires a call, and there are no tools.", "tool_choice")
    required: tuple[str, ...] = ()
    if name:
        required = (name,)
    elif choice == "required":
        required = names
    return ToolUse(offered, required, is_parallel)
