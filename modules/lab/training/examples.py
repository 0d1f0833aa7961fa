"""Training examples as plain data, whether they come from a chat or from a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...chat.prompt.context import PromptContext
from ...chat.prompt.history import IMAGE_PLACEHOLDER
from ...chat.prompt.request import PromptOptions
from ...chat.prompt.turns import Turn
from ...types import Tool


@dataclass(frozen=True)
class Example:
    """A conversation whose replies are learnt, or else a plain text that is learnt whole."""

    # Names it in an error, such as "facts.jsonl, line 3".
    origin: str
    turns: Sequence[Turn] = ()
    # The indexes of the turns that are learnt. The others are only read.
    learnt: frozenset[int] = frozenset()
    context: PromptContext = field(default_factory=PromptContext)
    options: PromptOptions = field(default_factory=PromptOptions)
    tools: tuple[Tool, ...] = ()
    text: str = ""


@dataclass(frozen=True)
class TrainingData:
    """The examples from one file, or from some chats."""

    name: str
    examples: list[Example]
    # What the user should know about how they were read.
    notes: tuple[str, ...] = ()


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def answers_to_text(turns: Sequence[Turn]) -> set[int]:
    """Returns the indexes of the assistant's turns that can be learnt.

    A greeting answers nothing, and an answer about an image would teach the model to guess.
    """
    answers = set()
    question: Turn | None = None
    for index, turn in enumerate(turns):
        if turn.role == "user":
            question = turn
        elif turn.role == "assistant" and question and not question.images:
            answers.add(index)
    return answers


def as_text_only(turn: Turn) -> Turn:
    """Returns a turn as a model without vision reads it."""
    text = IMAGE_PLACEHOLDER * len(turn.images) + turn.text
    return replace(turn, text=text, images=(), documents=())
