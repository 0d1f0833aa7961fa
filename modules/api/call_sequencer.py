"""Orders a reply's events for the APIs, which can only stream one tool call at a time."""

import contextlib
from collections import deque

from ..callbacks import Done, StreamEvent, Token, ToolCall, ToolCallDelta


class CallSequencer:
    """Passes each call on as an unbroken run of at least one delta, and then as a ToolCall.

    Text and other calls that arrive during that run wait for its end. A call that is cut off or
    invalid has its run, but no ToolCall.
    """

    def __init__(self) -> None:
        # The deltas of the call that is being streamed.
        self._deltas: list[ToolCallDelta] = []
        self._waiting: list[StreamEvent] = []
        # The ids of the calls that were passed on before the backend's own ToolCall came.
        self._passed_early: set[str] = set()

    def add(self, event: StreamEvent) -> list[StreamEvent]:
        """Takes the next event, and returns those that can be sent now."""
        ready: list[StreamEvent] = []
        queue = deque([event])
        while queue:
            event = queue.popleft()
            if self._deltas and isinstance(event, Done):
                self._deltas = []
                queue.appendleft(event)
            else:
                ready += self._route(event)
            if not self._deltas:
                queue.extendleft(reversed(self._waiting))
                self._waiting = []
        return ready

    def _route(self, event: StreamEvent) -> list[StreamEvent]:
        if not isinstance(event, ToolCall | ToolCallDelta):
            if self._deltas and isinstance(event, Token) and (event.text or event.reasoning):
                self._waiting.append(event)
                return []
            return [event]
        if event.id in self._passed_early:
            return []
        if self._deltas and event.id != self._deltas[0].id:
            finished = [] if self._waiting else self._finish_if_whole()
            self._waiting.append(event)
            return finished
        if isinstance(event, ToolCallDelta):
            self._deltas.append(event)
            return [event]
        was_streamed = any(delta.arguments_text.strip() for delta in self._deltas)
        self._deltas = []
        if was_streamed:
            return [event]
        return [ToolCallDelta(event.id, event.name, event.arguments_text), event]

    def _finish_if_whole(self) -> list[StreamEvent]:
        """Ends the streamed call if its JSON is whole. A remote server says so only at the end."""
        first = self._deltas[0]
        arguments = "".join(delta.arguments_text for delta in self._deltas)
        with contextlib.suppress(ValueError, RecursionError):
            if arguments.strip():
                call = ToolCall.of(first.name, arguments, first.id)
                self._deltas = []
                self._passed_early.add(call.id)
                return [call]
        return []
