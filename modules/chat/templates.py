"""Turns a conversation into the text that a model expects, losing none of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..boundary import ModelInfo
from ..errors import BadInput, summarise
from ..library.characters import USER_NAME
from ..store.records import Role

# Stands in for the user before a greeting, where a template insists that the user speaks first.
OPENER = "(The conversation begins.)"


@dataclass(frozen=True)
class Turn:
    role: Role
    text: str


@dataclass(frozen=True)
class Rendered:
    text: str
    # False where the text already has its special tokens: a second BOS harms the model.
    needs_special_tokens: bool
    stops: tuple[str, ...] = ()


def render(info: ModelInfo, turns: Sequence[Turn], speaker: str) -> Rendered:
    """`speaker` names the assistant, for models that have no chat template."""
    if info.chat_template:
        return Rendered(_render_whole(info, turns), needs_special_tokens=False)
    if info.is_encoder_decoder:
        return Rendered("\n".join(turn.text for turn in turns), needs_special_tokens=True)
    labels = {"system": "", "user": f"{USER_NAME}: ", "assistant": f"{speaker}: "}
    script = "".join(f"{labels[turn.role]}{turn.text}\n" for turn in turns)
    stops = (f"\n{USER_NAME}:", f"\n{speaker}:")
    return Rendered(f"{script}{speaker}:", needs_special_tokens=True, stops=stops)


def _render_whole(info: ModelInfo, turns: Sequence[Turn]) -> str:
    """Templates refuse or silently drop turns that they do not expect, so look at what they do."""
    problem = "it leaves out part of the conversation"
    for arrangement in _arrangements(list(turns)):
        try:
            if _keeps_every_turn(info, arrangement):
                return _apply(info, arrangement)
        except Exception as error:  # a template is a program, and can fail in any way
            problem = summarise(error)
    raise BadInput(f"The model's chat template cannot format this chat: {problem}.", "messages")


def _keeps_every_turn(info: ModelInfo, turns: list[Turn]) -> bool:
    # Markers, because a template may rightly trim a text or strip its reasoning.
    marked = [Turn(turn.role, f"(turn {index})") for index, turn in enumerate(turns)]
    text = _apply(info, marked)
    return all(turn.text in text for turn in marked)


def _apply(info: ModelInfo, turns: list[Turn]) -> str:
    # Imported late, to keep the page's start quick. It sandboxes Jinja and does not need torch.
    from transformers.utils.chat_template_utils import render_jinja_template

    messages = [{"role": turn.role, "content": turn.text} for turn in turns]
    options = {**info.special_tokens, "add_generation_prompt": True}
    texts = render_jinja_template([messages], chat_template=info.chat_template, **options)[0]  # type: ignore[arg-type]
    return texts[0]


def _arrangements(turns: list[Turn]) -> Iterator[list[Turn]]:
    """The conversation as it is, then in ever plainer shapes."""
    yield turns
    folds: tuple[Callable[[list[Turn]], list[Turn]], ...] = (
        _notes_as_user,
        _user_first,
        _system_as_user,
    )
    for fold in folds:
        turns = _merge_neighbours(fold(turns))
        yield turns


def _leading_system_turns(turns: list[Turn]) -> int:
    return next((i for i, turn in enumerate(turns) if turn.role != "system"), len(turns))


def _notes_as_user(turns: list[Turn]) -> list[Turn]:
    start = _leading_system_turns(turns)
    return turns[:start] + _system_as_user(turns[start:])


def _user_first(turns: list[Turn]) -> list[Turn]:
    start = _leading_system_turns(turns)
    if start < len(turns) and turns[start].role == "user":
        return turns
    return [*turns[:start], Turn("user", OPENER), *turns[start:]]


def _system_as_user(turns: list[Turn]) -> list[Turn]:
    return [Turn("user", turn.text) if turn.role == "system" else turn for turn in turns]


def _merge_neighbours(turns: list[Turn]) -> list[Turn]:
    merged: list[Turn] = []
    for turn in turns:
        if merged and merged[-1].role == turn.role:
            turn = Turn(turn.role, f"{merged.pop().text}\n\n{turn.text}")
        merged.append(turn)
    return merged
