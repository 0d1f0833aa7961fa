"""Works out the text that a model must write after a prompt, to give a reply and end its turn.

The prompt is the one that a chat would send. Many templates write a finished turn in another way
than they open a new one, so a reply cannot simply be cut out of the rendered conversation.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...chat.prompt.chat_template import PLACEHOLDER, ChatTemplate
from ...chat.prompt.modes import ChatFormat
from ...chat.prompt.tools_as_text import tools_as_text
from ...chat.prompt.turns import Turn
from ...errors import BadInput
from ...generation.output.reasoning import left_open

QUESTION = Turn("user", "Hello")


class ReplyWriter:
    """Writes replies for a model whose turn ends at any of `end_texts`."""

    def __init__(self, end_texts: Sequence[str], eos_text: str) -> None:
        self._eos_text = eos_text
        # Without end tokens, the pattern matches nothing.
        any_end = "|".join(map(re.escape, end_texts)) or "(?!)"
        self._any_end = re.compile(any_end)
        self._trailing_ends = re.compile(rf"({any_end})(?:\s|{any_end})*\Z")

    def write(self, chat_format: ChatFormat, prompt: str, reply: Turn) -> str:
        """Returns the reply's text, up to and with its end-of-turn token."""
        template = chat_format.template
        if not template.thinking:
            reply = replace(reply, reasoning="")
        if chat_format.mode == "instruct":
            return self._ended(_in_template(template, prompt, reply), template, reply)
        [reply] = tools_as_text([reply], ())
        text = _after_open_thinking(prompt, reply) or f" {reply.text.strip()}"
        if chat_format.mode == "chat":
            return text + self._eos_text
        return self._ended(text + _closing(template), template, reply)

    def _ended(self, text: str, template: ChatTemplate, reply: Turn) -> str:
        """Cuts what follows the end-of-turn token, or adds that token if it is missing."""
        trailing = self._trailing_ends.search(text)
        if trailing:
            return text[: trailing.end(1)]
        closing = _closing(template)
        end = self._any_end.search(closing)
        if end and text.endswith(closing):  # some templates open another reply unasked
            return text.removesuffix(closing) + closing[: end.end()]
        # GLM ends a turn with the token that opens the next.
        followers = [Turn("tool", PLACEHOLDER, calls=(call,)) for call in reply.calls]
        turns = [QUESTION, reply, *(followers or [Turn("user", PLACEHOLDER)])]
        separator = template.render_finished(turns).partition(PLACEHOLDER)[0]
        ends = self._any_end.findall(separator)
        return text.rstrip() + (ends[-1] if ends and not template.name else self._eos_text)


def _in_template(template: ChatTemplate, prompt: str, reply: Turn) -> str:
    opened = left_open(prompt)
    if opened and reply.text.lstrip().startswith(opened.opening):  # it holds its own reasoning
        return reply.text.lstrip().removeprefix(opened.opening).lstrip() + _closing(template)

    opening, _ = template.render([QUESTION])
    finished = template.render_finished([QUESTION, reply])
    if finished.startswith(opening):
        return finished.removeprefix(opening)

    marked = replace(reply, text=PLACEHOLDER + reply.text.strip(), reasoning="")
    _, found, rest = template.render_finished([QUESTION, marked]).partition(PLACEHOLDER)
    if not found:
        raise BadInput("The model's template cannot write this tool call as a reply.")
    return _after_open_thinking(prompt, replace(reply, text=rest)) or rest


def _after_open_thinking(prompt: str, reply: Turn) -> str | None:
    """Returns the reasoning, its closing tag and the answer, if the prompt ends in a thought."""
    opened = left_open(prompt)
    if opened is None:
        return None
    return f"{reply.reasoning.strip()}\n{opened.closing}\n\n{reply.text}"


def _closing(template: ChatTemplate) -> str:
    """Returns what the template writes after the text of a last reply."""
    rendered = template.render_finished([QUESTION, Turn("assistant", PLACEHOLDER)])
    return rendered.rpartition(PLACEHOLDER)[2]
