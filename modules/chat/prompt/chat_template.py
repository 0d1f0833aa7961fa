"""Renders Jinja chat templates.

Templates differ in what they accept, so each is tested on the chat, and gets the chat in a shape
from which it drops nothing. All of that happens in a sandbox.
"""

import contextlib
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

from ...callbacks import ToolCall
from ...errors import BadInput, summarise
from ...generation.output.reasoning import end_of_thinking, left_open, reasoning_tags_of
from ...generation.templates.jinja import run_template
from ...generation.templates.sandboxes import MODEL_TEMPLATES, OTHER_TEMPLATES, limits_for
from ...types import Image, Tool
from ...workers.client import WorkerExited
from .tools_as_text import calls_in_text, tools_as_text
from .turns import NEW_REPLY, Turn, arrangements, leading_system_turns

# Stands for the text of an unfinished turn. The prompt is cut where the template puts it.
PLACEHOLDER = "\ue000"
TURN_MARKER = re.compile(r"\(turn (\d+)\)")
CALL_MARKER = "marked_argument"
SYSTEM_MARKER = "marked_system_prompt"
# It is ASCII, because some templates escape every other character.
TOOL_MARKER = "marked_description"
LEADING_TAG = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")
PROBE_TURNS = [Turn("user", PLACEHOLDER), Turn("assistant", PLACEHOLDER), Turn("user", PLACEHOLDER)]


@dataclass(frozen=True)
class ChatTemplate:
    """A Jinja chat template, with the variables that it is rendered with."""

    source: str
    # None for the model's own template.
    name: str | None = None
    special_tokens: Mapping[str, str] = field(default_factory=dict)
    thinking: bool = True
    # The placeholder for an image. None leaves that to the template.
    image_placeholder: str | None = None
    tools: Sequence[Tool] = ()
    # Further values that it may read, such as `reasoning_effort`.
    variables: Mapping[str, Any] = field(default_factory=dict)
    # False only inside a worker that has limits of its own.
    is_sandboxed: bool = True

    def render(self, turns: Sequence[Turn], unfinished: Turn = NEW_REPLY) -> tuple[str, str]:
        """Returns the prompt, which ends inside `unfinished`, and the reply's start within it."""
        if unfinished.text or unfinished.role != "assistant":
            last = replace(unfinished, text=PLACEHOLDER)
            rendered = self._render_turns([*turns, last], add_generation_prompt=False)
            return rendered.rpartition(PLACEHOLDER)[0] + unfinished.text, unfinished.text
        prompt = self._render_turns(list(turns), add_generation_prompt=True)
        if not self.thinking and not unfinished.reasoning:
            prompt += end_of_thinking(prompt, self.source, bool(self.tools))
        opened = left_open(prompt)
        if unfinished.reasoning and not opened:
            opened = reasoning_tags_of(self.source)
            prompt += f"{opened.opening}\n"
        start = opened.opening + unfinished.reasoning if opened else ""
        return prompt + unfinished.reasoning, start

    def render_finished(self, turns: Sequence[Turn]) -> str:
        """Returns a conversation that has ended, with no reply opened after it."""
        return self._render_turns(list(turns), add_generation_prompt=False)

    @property
    def offers_thinking(self) -> bool:
        """Whether turning thinking off changes the prompt."""
        with_thinking = replace(self, thinking=True).render(PROBE_TURNS[:1])
        without_thinking = replace(self, thinking=False).render(PROBE_TURNS[:1])
        return with_thinking != without_thinking

    def turn_ends(self) -> tuple[str, ...]:
        """Returns the stop strings that end a turn: the start of each separator between turns."""
        rendered = self._render_turns(PROBE_TURNS, add_generation_prompt=True)
        _, *separators, _ = rendered.split(PLACEHOLDER)
        ends = []
        for separator in separators:
            for name in ("bos_token", "eos_token"):
                separator = separator.replace(self.special_tokens.get(name) or PLACEHOLDER, "")
            line = separator.strip().partition("\n")[0].strip()
            tag = LEADING_TAG.match(line)
            if tag:
                ends.append(tag[0])
            elif line:
                ends.append(f"\n{line}" if separator.startswith("\n") else line)
        return tuple(dict.fromkeys(ends))

    def _render_turns(self, turns: list[Turn], add_generation_prompt: bool) -> str:
        """Renders the turns in a sandbox, with one set of limits for all attempts."""
        sandbox = OTHER_TEMPLATES if self.name else MODEL_TEMPLATES
        turns = list(map(_without_attached_data, turns))
        render = partial(self._render_with_tools, turns, add_generation_prompt)
        try:
            if not self.is_sandboxed:
                return render()
            return sandbox.call_within(limits_for(len(turns)), render)
        except WorkerExited as exit_reason:
            raise self._error(f"it {exit_reason}") from None
        except RecursionError:
            raise self._error("a tool or a call is nested too deeply") from None

    def _error(self, problem: str) -> BadInput:
        which = f"The template {self.name}" if self.name else "The model's chat template"
        return BadInput(f"{which} cannot format this chat: {problem}.", "messages")

    def _render_with_tools(self, turns: list[Turn], add_generation_prompt: bool) -> str:
        """Renders the turns. If the template cannot handle tools, they become plain text."""
        if not (self.tools or any(turn.calls for turn in turns)):
            return self._render_first_arrangement(turns, add_generation_prompt)
        with contextlib.suppress(BadInput):
            own_turns = calls_in_text(turns, self.source)
            return self._render_first_arrangement(own_turns, add_generation_prompt)
        plain_turns = tools_as_text(turns, self.tools)
        return replace(self, tools=())._render_first_arrangement(plain_turns, add_generation_prompt)

    def _render_first_arrangement(self, turns: list[Turn], add_generation_prompt: bool) -> str:
        """Renders the first arrangement of the turns from which the template drops nothing."""
        problem = "it leaves out part of the conversation"
        # Templates for images want a message's content as a list of parts, and some always do.
        needs_parts = self.image_placeholder is None and any(turn.images for turn in turns)
        content_formats = [True] if needs_parts else [False, True]
        system_goes_last = leading_system_turns(turns) > 0 and self._puts_system_last()
        for as_parts, arrangement in product(
            content_formats, arrangements(turns, system_goes_last)
        ):
            try:
                if self._keeps_every_turn(arrangement, add_generation_prompt, as_parts):
                    return self._run_jinja(arrangement, add_generation_prompt, as_parts)
            except Exception as error:  # a template is a program, and can fail in any way
                # An error from the retry with parts would hide the more telling one.
                if needs_parts or not as_parts:
                    problem = summarise(error)
        raise self._error(problem)

    def _puts_system_last(self) -> bool:
        """Returns whether the template moves the system prompt to the newest question.

        Mistral Nemo's does, and drops it if a reply or a tool's result follows that. It must then
        go to the same place, since at the prompt's start it would make all that is cached useless.
        """
        turns = [Turn("system", SYSTEM_MARKER), *PROBE_TURNS]
        try:
            text = self._run_jinja(turns, add_generation_prompt=True, as_parts=False)
        except Exception:  # many templates refuse a system prompt
            return False
        before, _, after = text.partition(SYSTEM_MARKER)
        return PLACEHOLDER in before and PLACEHOLDER in after

    def _keeps_every_turn(
        self, turns: list[Turn], add_generation_prompt: bool, as_parts: bool
    ) -> bool:
        """Returns whether the template prints every turn, call and tool, with the turns in order.

        A system prompt may go anywhere, because Mistral's template puts it last.
        """
        turns = _with_notes_doubled(turns)
        # Markers replace the texts, because a template may rightly trim one or strip reasoning.
        marked = [_with_marker(turn, f"(turn {index})") for index, turn in enumerate(turns)]
        tools = [replace(tool, description=f"{tool.name} {TOOL_MARKER}") for tool in self.tools]
        text = replace(self, tools=tools)._run_jinja(marked, add_generation_prompt, as_parts)
        calls = sum(len(turn.calls) for turn in turns if turn.role == "assistant")
        if text.count(CALL_MARKER) < calls or any(tool.description not in text for tool in tools):
            return False
        if as_parts and "{'type': 'text'" in text:
            return False  # the template has printed the list of parts itself
        found = [int(index) for index in TURN_MARKER.findall(text)]
        start = leading_system_turns(turns)
        later = [index for index in found if index >= start]
        return len(set(found)) == len(turns) and later == sorted(later)

    def _run_jinja(self, turns: list[Turn], add_generation_prompt: bool, as_parts: bool) -> str:
        options = {
            **self.variables,
            **self.special_tokens,
            "tools": [tool.document() for tool in self.tools] or None,
            "add_generation_prompt": add_generation_prompt,
            "enable_thinking": self.thinking,
            "thinking": self.thinking,
        }
        messages = [self._message(turn, as_parts) for turn in turns]
        return run_template(self.source, messages, options)

    def _message(self, turn: Turn, as_parts: bool) -> dict[str, Any]:
        content: Any = (self.image_placeholder or "") * len(turn.images) + turn.text
        if as_parts:
            images = [{"type": "image"} for _ in turn.images if self.image_placeholder is None]
            content = [*images, {"type": "text", "text": content}]
        message: dict[str, Any] = {"role": turn.role, "content": content}
        if turn.reasoning:  # templates have two names for it
            message["reasoning_content"] = turn.reasoning
            message["thinking"] = turn.reasoning
        if turn.role == "assistant":  # K2 Horizon's template refuses a turn without this
            message["think"] = turn.reasoning
        if turn.role == "tool":
            return {**message, "tool_call_id": _short_id(turn.calls[0]), "name": turn.calls[0].name}
        calls = [
            {
                "id": _short_id(call),
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in turn.calls
        ]
        return {**message, "tool_calls": calls} if calls else message


def _without_attached_data(turn: Turn) -> Turn:
    """Leaves out the bytes of images and documents, which a template does not read."""
    if not (turn.images or turn.documents):
        return turn
    images = tuple(Image(image.media_type, b"") for image in turn.images)
    return replace(turn, images=images, documents=())


def _with_notes_doubled(turns: list[Turn]) -> list[Turn]:
    """Repeats each system turn in the middle of a chat, for testing a template.

    Gemma 3's takes one only where it expects the assistant, and prints a role that its model does
    not know. A second one shows that.
    """
    start = leading_system_turns(turns)
    doubled = turns[:start]
    for turn in turns[start:]:
        doubled += [turn, turn] if turn.role == "system" else [turn]
    return doubled


def _short_id(call: ToolCall) -> str:
    """Returns an id of nine letters or digits for a call, as Mistral's template requires."""
    return hashlib.sha256(call.id.encode()).hexdigest()[:9]


def _with_marker(turn: Turn, marker: str) -> Turn:
    """Replaces a turn's content with a marker.

    Many templates leave out the text before a tool call, so there the call carries the marker.
    """
    calls = tuple(replace(call, arguments={CALL_MARKER: marker}) for call in turn.calls)
    return Turn(turn.role, "" if calls and turn.role == "assistant" else marker, calls=calls)
