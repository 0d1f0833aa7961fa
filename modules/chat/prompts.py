"""Builds a chat's prompt, leaving out example dialogue and then the oldest turns if it must."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from ..backends.base import Backend
from ..boundary import ModelInfo
from ..errors import BadInput
from ..generation.budget import reply_room
from ..generation.generate import Prompt
from .formats import Format
from .lore import Fired, LoreReader
from .scene import Scene
from .turns import NEW_REPLY, Turn

# Old text goes before a reply is squeezed below this share of the context.
REPLY_SHARE = 4
# Roughly what a template adds around each turn, in bytes.
TURN_OVERHEAD = 20
# More than any prose averages, so text beyond it need not be counted to know that it overflows.
MAX_BYTES_PER_TOKEN = 12
# The newest user turn stays, unless the chat has gone on for this many turns without one.
QUESTION_REACH = 4

AnyPrompt = TypeVar("AnyPrompt", bound=Prompt)


@dataclass(frozen=True)
class ChatPrompt(Prompt):
    dropped_messages: int = 0
    dropped_examples: bool = False
    lore: Sequence[Fired] = ()


def first_that_fits(
    count: int, build: Callable[[int], AnyPrompt], info: ModelInfo, reply_tokens: int
) -> AnyPrompt:
    """Of `count` ever shorter prompts. If none leaves room for the reply, the last."""
    reserve = min(reply_tokens, max(info.context_length // REPLY_SHARE, 1))
    prompt = cache(build)

    def fits(index: int) -> bool:
        return reply_room(info, len(prompt(index).tokens)) >= reserve

    return prompt(0 if fits(0) else bisect_left(range(count - 1), True, key=fits))


@dataclass(frozen=True)
class Conversation:
    turns: Sequence[Turn]
    scene: Scene = field(default_factory=Scene)
    # Whose turn the model writes, and as much of it as is given.
    unfinished: Turn = NEW_REPLY

    def whole_prompt(self, backend: Backend, form: Format) -> ChatPrompt:
        return self._prompt(backend, form, self._lore(backend), dropped=0, examples=True)

    def fitted_prompt(self, backend: Backend, form: Format, reply_tokens: int) -> ChatPrompt:
        """The character and the newest user turn always stay, even if they do not fit."""
        lore = self._lore(backend)
        choices = [(cut, False) for cut in self._cuts(backend.info.context_length)]
        if choices[0] == (0, False) and self.scene.card.mes_example.strip():
            choices.insert(0, (0, True))
        return first_that_fits(
            len(choices),
            lambda index: self._prompt(backend, form, lore, *choices[index]),
            backend.info,
            reply_tokens,
        )

    def _cuts(self, context_length: int) -> list[int]:
        """Where the prompt may start: at a user turn, about every quarter of a context.

        They are counted from the chat's beginning, so they stay put as it grows, and most
        follow-ups start like the last prompt and find it in the cache.
        """
        offsets, total, last_cut, newest = {0: 0}, 0, 0, 0
        for index, turn in enumerate(self.turns):
            if turn.role == "user":
                newest = index
            # A model may also have gone on by itself for a long time.
            step = context_length if turn.role == "user" else 2 * context_length
            if total - last_cut >= step:
                offsets[index] = last_cut = total
            total += len(turn.text.encode()) + TURN_OVERHEAD
        hopeless = total - MAX_BYTES_PER_TOKEN * context_length
        last = newest if len(self.turns) - newest <= QUESTION_REACH else len(self.turns) - 1
        hopeful = (index for index, offset in offsets.items() if offset >= hopeless)
        return sorted({min(index, last) for index in (*hopeful, last)})

    def _lore(self, backend: Backend) -> list[Fired]:
        texts = [turn.text for turn in (*self.turns, self.unfinished) if turn.text]
        return LoreReader(
            texts,
            self.scene.fill,
            lambda text: len(backend.encode(text, add_special_tokens=False)),
            backend.info.context_length,
        ).read(self.scene.books)

    def _prompt(
        self, backend: Backend, form: Format, lore: list[Fired], dropped: int, examples: bool
    ) -> ChatPrompt:
        scene, unfinished = self.scene, self.unfinished
        is_begun = bool(unfinished.text or unfinished.reasoning)
        if is_begun and backend.info.is_encoder_decoder:
            raise BadInput("This model only writes whole replies, so it cannot go on from a text.")
        turns = scene.around(self.turns[dropped:], lore, examples, form.mode != "instruct")
        rendered = form.render(turns, scene.names, unfinished)
        return ChatPrompt(
            rendered.text,
            backend.encode(rendered.text, rendered.needs_special_tokens),
            rendered.stops,
            drops_first_space=not is_begun and not rendered.text[-1:].isspace(),
            reply_start=rendered.reply_start if unfinished.role == "assistant" else None,
            format=str(form),
            context_starts_at=self.turns[dropped].message_id if dropped else None,
            dropped_messages=dropped,
            dropped_examples=not examples and bool(scene.card.mes_example.strip()),
            lore=lore,
        )
