"""Collects what a parser reads of a call, and reports it in pieces and then whole."""

import json
from collections.abc import Callable, Sequence

from ....callbacks import ToolCall, ToolCallDelta
from ....types import Tool
from .arguments import Schema


class CallBuilder:
    """Builds one call at a time. The call is made from its pieces, so they always agree."""

    def __init__(
        self, tools: Sequence[Tool], report: Callable[[ToolCallDelta | ToolCall], None]
    ) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._report = report
        self.reset()

    def reset(self) -> None:
        """Forgets the call that is being built."""
        # The call without its arguments, once its name is known.
        self.call: ToolCall | None = None
        self._pieces: list[str] = []
        self._reported_pieces = 0

    @property
    def has_arguments(self) -> bool:
        return bool(self._pieces)

    def begin(self, name: str) -> Schema:
        """Names the call, and returns its schema. Raises ValueError if there is no such tool."""
        if self.call or name not in self._tools:
            raise ValueError(f"{name} cannot be called")
        self.call = ToolCall.of(name, {})
        parameters = self._tools[name].parameters
        return Schema(parameters, parameters)

    def write(self, json_text: str) -> None:
        """Adds to the JSON of the arguments."""
        if json_text:
            self._pieces.append(json_text)

    def write_key(self, key: str) -> None:
        """Begins the next argument. A parser that uses this must end with `end_object`."""
        self.write(", " if self._pieces else "{")
        self.write(f"{json.dumps(key, ensure_ascii=False)}: ")

    def end_object(self) -> None:
        if self._pieces:
            self.write("}")
        self.end()

    def end(self) -> None:
        """Reports the finished call. Raises ValueError if it is invalid."""
        if not self.call:
            raise ValueError("the call has no name")
        call = ToolCall.of(self.call.name, "".join(self._pieces), self.call.id)
        if self._reported_pieces:
            self.flush()
        self.reset()
        self._report(call)

    def flush(self) -> None:
        """Reports what has been written since the last time."""
        text = "".join(self._pieces[self._reported_pieces :]) if self.call else ""
        if self.call and text:
            self._reported_pieces = len(self._pieces)
            self._report(ToolCallDelta(self.call.id, self.call.name, text))
