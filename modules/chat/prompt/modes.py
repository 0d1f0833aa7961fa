"""The three modes (chat, chat-instruct and instruct), which turn a chat's turns into text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import BadInput
from ...generation.output.reasoning import reasoning_tags_of
from ...store.records import Mode
from .chat_template import ChatTemplate
from .remote_messages import chat_fields
from .tools_as_text import tools_as_text
from .turns import NEW_REPLY, Turn

# The placeholders are TextGen's, so that its clients can give their own.
SPEAKER = "<|character|>"
SCRIPT = "<|prompt|>"
COMMAND = f"Below is a conversation. Write what {SPEAKER} says next, and nothing else.\n\n{SCRIPT}"


@dataclass(frozen=True)
class Names:
    """The two speakers' names, for writing a chat as a script of "Name: text" lines."""

    user: str
    assistant: str

    def label(self, turn: Turn) -> str:
        return "" if turn.role == "system" else f"{getattr(self, turn.role)}:"

    def line(self, turn: Turn) -> str:
        return " ".join(filter(None, [self.label(turn), turn.text]))

    def script(self, turns: Sequence[Turn]) -> str:
        return "\n".join(map(self.line, turns))

    @property
    def stops(self) -> tuple[str, ...]:
        return (f"\n{self.user}:", f"\n{self.assistant}:")


@dataclass(frozen=True)
class Rendered:
    """A chat as the text of a prompt."""

    text: str
    # False where the text already has its special tokens: a second BOS harms the model.
    needs_special_tokens: bool
    stops: tuple[str, ...] = ()
    reply_start: str = ""
    # For a remote model: the prompt as the fields of OpenAI's chat request.
    chat: dict[str, Any] | None = None


@dataclass(frozen=True)
class ChatFormat:
    """A mode and a template, which together decide how a chat is rendered."""

    mode: Mode
    # The template that the two instruct modes use.
    template: ChatTemplate
    # Whether to leave out the names. An encoder-decoder answers its input instead of continuing it.
    is_bare: bool = False
    # Whether a remote server gets the turns themselves, and applies its own template.
    sends_messages: bool = False
    command: str = COMMAND

    def __str__(self) -> str:
        template = self.template.name or "the model's template"
        return self.mode if self.mode == "chat" else f"{self.mode}, with {template}"

    def render(self, turns: Sequence[Turn], names: Names, unfinished: Turn = NEW_REPLY) -> Rendered:
        """Renders the turns as a prompt that ends inside `unfinished`."""
        # A remote server only writes the assistant's turn.
        if self.mode == "instruct" and (unfinished.role == "assistant" or not self.sends_messages):
            return self._instruct(turns, unfinished)
        turns = tools_as_text(turns, self.template.tools)
        if self.mode != "chat":
            plain = replace(self, template=replace(self.template, tools=()))
            return plain._chat_instruct(turns, names, unfinished)
        if any(turn.images for turn in turns):
            raise BadInput("Images need a template. Choose the mode instruct or chat-instruct.")
        if self.is_bare:
            return Rendered("\n".join(turn.text for turn in turns), needs_special_tokens=True)
        return Rendered(names.script([*turns, unfinished]), True, names.stops, unfinished.text)

    def _instruct(self, turns: Sequence[Turn], unfinished: Turn) -> Rendered:
        # A template that has a name is not the model's own.
        is_foreign = self.template.name is not None
        text, start = self.template.render(turns, unfinished)
        if self.sends_messages:
            chat = chat_fields(turns, unfinished, self.template)
            return Rendered(text, False, reply_start=unfinished.text, chat=chat)
        stops: tuple[str, ...] = ()
        # A model's end tokens close a reply in its own template, but perhaps not a user's turn, nor
        # a turn in another template.
        if unfinished.role != "assistant":
            stops = self.template.turn_ends()
        elif is_foreign:
            ends = self.template.turn_ends()
            closing = reasoning_tags_of(self.template.source).closing
            stops = tuple(end for end in ends if end not in closing)
        return Rendered(text, is_foreign, stops, start)

    def _chat_instruct(self, turns: Sequence[Turn], names: Names, unfinished: Turn) -> Rendered:
        """Renders the chat as a script, inside one instruction to write its next line."""
        speaker = names.label(unfinished).removesuffix(":") or "the narrator"
        text = self.command.replace(SPEAKER, speaker).replace(SCRIPT, names.script(turns))
        images = tuple(image for turn in turns for image in turn.images)
        command = [Turn("user", text, images=images)]
        if self.sends_messages:
            # Few servers take the start of a reply, so it gets no name in front.
            rendered = self._instruct(command, Turn("assistant", unfinished.text))
            return replace(rendered, stops=names.stops)
        rendered = self._instruct(command, replace(NEW_REPLY, reasoning=unfinished.reasoning))
        # A name in front would take the place of the model's thinking.
        thinks = rendered.reply_start and unfinished.role == "assistant" and not unfinished.text
        if not thinks:
            rendered = self._instruct(command, Turn("assistant", names.line(unfinished)))
            rendered = replace(rendered, reply_start=unfinished.text)
        return replace(rendered, stops=(*rendered.stops, *names.stops))
