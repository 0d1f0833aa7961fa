"""Tells the progress and time left of a series of prompts, from how long the first have taken."""

import time
from collections.abc import Callable, Sequence

from ...callbacks import Progress

# Writing a note takes about as long as reading this many tokens.
NOTE_COST = 300
# The share of a step that is taken to be done once its prompt has been read.
PROMPT_SHARE = 0.7


class Pace:
    """Follows steps of known sizes in tokens, one after another."""

    def __init__(
        self, sizes: Sequence[int], start: float = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """`start` is the fraction of the work that was done before these steps."""
        self._start = start
        self._costs = [size + NOTE_COST for size in sizes]
        self._clock = clock
        self._total = sum(self._costs)
        self._done = 0
        self._step = 0
        self._note_tokens = 0
        self._started_at = clock()
        self._step_started_at = self._started_at

    def end_step(self, note_tokens: int) -> None:
        self._done += self._costs[self._step]
        self._step += 1
        self._note_tokens += note_tokens
        self._step_started_at = self._clock()

    def progress(self, stage: str, prompt_fraction: float) -> Progress:
        """`prompt_fraction` is how much of the running step's prompt has been read."""
        cost = self._costs[self._step]
        of_steps = (self._done + cost * prompt_fraction * PROMPT_SHARE) / self._total
        fraction = self._start + (1 - self._start) * of_steps
        if not self._done:
            return Progress(stage, fraction)
        seconds_per_token = (self._step_started_at - self._started_at) / self._done
        in_step = max(cost * seconds_per_token - (self._clock() - self._step_started_at), 0)
        # All the notes have to be read once more, to combine them or to answer.
        notes = self._note_tokens * self._total / self._done
        later = (self._total - self._done - cost + notes) * seconds_per_token
        return Progress(stage, fraction, max(round(in_step + later), 1))
