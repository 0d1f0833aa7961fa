"""Builds a chat's prompt, leaving out the oldest turns if it must."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from ..backends.base import Backend
from ..generation.budget import reply_room
from ..generation.generate import Prompt
from ..library.characters import Character
from ..store.records import ChatCharacter
from .templates import Turn, render

# Old turns go before a reply is squeezed below this share of the context.
REPLY_SHARE = 4
# Roughly what a template adds around each turn, in bytes.
TURN_OVERHEAD = 20


@dataclass(frozen=True)
class Conversation:
    turns: Sequence[Turn]
    character: Character | ChatCharacter | None = None

    def whole_prompt(self, backend: Backend) -> Prompt:
        return self._prompt(backend, dropped=0)

    def fitted_prompt(self, backend: Backend, reply_tokens: int) -> Prompt:
        """The character and the newest user turn always stay, even if they do not fit."""
        info = backend.info
        reserve = min(reply_tokens, max(info.context_length // REPLY_SHARE, 1))
        prompt = cache(lambda dropped: self._prompt(backend, dropped))

        def fits(dropped: int) -> bool:
            return reply_room(info, len(prompt(dropped).tokens)) >= reserve

        if fits(0):
            return prompt(0)
        cuts = self._cuts(step_bytes=info.context_length)
        return prompt(cuts[min(bisect_left(cuts, True, key=fits), len(cuts) - 1)])

    def _cuts(self, step_bytes: int) -> list[int]:
        """Where the prompt may start: at a user turn, about every quarter of a context.

        They are counted from the chat's beginning, so they stay put as it grows, and most
        follow-ups start like the last prompt and find it in the cache.
        """
        cuts, since_last, newest = [0], 0, 0
        for index, turn in enumerate(self.turns):
            if turn.role == "user":
                newest = index
                if since_last >= step_bytes:
                    cuts.append(index)
                    since_last = 0
            since_last += len(turn.text.encode()) + TURN_OVERHEAD
        return sorted({*cuts, newest})

    def _prompt(self, backend: Backend, dropped: int) -> Prompt:
        character = self.character
        persona = [Turn("system", character.context)] if character and character.context else []
        speaker = character.name if character else "Assistant"
        rendered = render(backend.info, [*persona, *self.turns[dropped:]], speaker)
        return Prompt(
            rendered.text,
            backend.encode(rendered.text, rendered.needs_special_tokens),
            rendered.stops,
            drops_first_space=not rendered.text[-1:].isspace(),
            dropped_messages=dropped,
        )
