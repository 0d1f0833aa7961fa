"""Toolboxes, the groups of tools that a chat can tick: built in, from extensions or from MCP."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError, validate_call

from ..errors import BadInput
from ..jobs import call_in_thread
from ..types import Tool


@dataclass(frozen=True)
class ToolContext:
    """What a tool may use of the chat that calls it."""

    search: Callable[[str], str]


@dataclass(frozen=True)
class ExecutableTool:
    """A tool's definition, with the function that runs it."""

    tool: Tool
    # Cancelling the future ends the work, where that can be done.
    start: Callable[[dict[str, Any]], Future[str]]
    needs_approval: bool
    toolbox: str = ""

    @classmethod
    def of(cls, function: Callable[..., Any], needs_approval: bool) -> Self:
        """Makes a tool from a function, described by its name, docstring and annotations."""
        untyped_function: Any = function
        schema = TypeAdapter(untyped_function).json_schema()
        validated_function = validate_call(function)
        for parameter in schema.get("properties", {}).values():
            parameter.pop("title", None)

        def run(arguments: dict[str, Any]) -> str:
            try:
                value = validated_function(**arguments)
                if inspect.iscoroutine(value):
                    value = asyncio.run(value)
            except ValidationError as error:
                faults = (
                    f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
                    for fault in error.errors()
                )
                raise ValueError("; ".join(faults)) from None
            except (Exception, SystemExit) as error:
                raise RuntimeError(str(error) or type(error).__name__) from None
            return value if isinstance(value, str) else json.dumps(value, default=str)

        def start(arguments: dict[str, Any]) -> Future[str]:
            return call_in_thread(partial(run, arguments))

        return cls(
            Tool(function.__name__, inspect.getdoc(function) or "", schema), start, needs_approval
        )


# A chat's tools, by the names that the model calls them by.
Tools = Mapping[str, ExecutableTool]
Toolbox = Callable[[ToolContext], Sequence[ExecutableTool]]


class Toolboxes:
    """All toolboxes that a chat can choose from."""

    def __init__(self, suppliers: Sequence[Callable[[], dict[str, Toolbox]]]) -> None:
        """Each supplier returns its current toolboxes by name."""
        self._suppliers = suppliers

    def names(self) -> list[str]:
        return list(self._boxes())

    def open(self, names: Sequence[str], tool_context: ToolContext) -> dict[str, ExecutableTool]:
        """Returns the tools in these toolboxes. A name that is taken gets its box's in front."""
        boxes = self._boxes() if names else {}
        tools: dict[str, ExecutableTool] = {}
        for box in names:
            if box not in boxes:
                raise BadInput(f"The tools of {box} are no longer here. Untick them under Prompt.")
            for executable in boxes[box](tool_context):
                name = _plain_name(executable.tool.name)
                while name in tools:
                    name = _plain_name(f"{box}_{name}")
                renamed = replace(executable.tool, name=name)
                tools[name] = replace(executable, tool=renamed, toolbox=box)
        return tools

    def _boxes(self) -> dict[str, Toolbox]:
        """Returns every toolbox by name. If two have the same name, the first wins."""
        boxes: dict[str, Toolbox] = {}
        for supplier in self._suppliers:
            boxes |= {name: box for name, box in supplier().items() if name not in boxes}
        return boxes


def _plain_name(name: str) -> str:
    """Keeps to the characters that every model and remote server accepts in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
