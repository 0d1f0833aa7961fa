"""The decode loop: admit, plan, run, sample. One thread owns it, the model and every cache."""

import itertools
from dataclasses import dataclass

from ..boundary import Task
from ..callbacks import Callback, Done, Failed, FinishReason, Progress, Usage
from ..errors import GenerationFailed, InglenookError
from .prefix_cache import PrefixCache
from .runner import Feed, Floats, Runner
from .sequence import Sequence
from .vocabulary import Vocabulary

# A guess takes a row of the step, which is nearly free for one reply and dear in a full batch.
MIN_CHANCE_PER_REPLY, MAX_MIN_CHANCE = 0.2, 0.7
READING = "Reading the prompt"


@dataclass(frozen=True)
class Engine:
    """A loaded model, in the terms that the scheduler needs."""

    runner: Runner
    vocabulary: Vocabulary
    cache_budget_bytes: int
    # Prompt tokens in one step. Between steps a cancel is seen, and other replies get their turn.
    prompt_chunk: int
    drafts: bool
    is_encoder_decoder: bool = False


class Scheduler:
    def __init__(self, engine: Engine, parallel: int) -> None:
        self._engine = engine
        self._parallel = parallel
        self._prefixes = PrefixCache(engine.runner.new_cache, engine.cache_budget_bytes)
        self._waiting: dict[int, tuple[Task, Callback]] = {}
        self._shortest_first = itertools.cycle((True, False))
        self._announced_queue: list[int] = []
        self._running: dict[int, Sequence] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, call: int, task: Task, report: Callback) -> None:
        self._waiting[call] = (task, report)

    def cancel(self, call: int) -> None:
        if call in self._running:
            self._finish(call, "cancelled")
        elif call in self._waiting:
            task, report = self._waiting.pop(call)
            report(Done("cancelled", Usage(len(task.prompt), 0, 0)))

    def step(self) -> None:
        """If this raises, the caches are half written, and `abandon` must follow."""
        self._admit()
        self._announce_places()
        feeds = self._plan()
        results = self._engine.runner.run(list(feeds.values()))
        for call, logits in zip(feeds, results, strict=True):
            self._absorb(call, logits)

    def abandon(self, error: InglenookError) -> None:
        """End every running reply with an error, and trust no cache."""
        self._prefixes.clear()
        while self._running:
            self._running.popitem()[1].report(Failed(error))

    def _admit(self) -> None:
        engine = self._engine
        while self._waiting and len(self._running) < self._parallel:
            call = next(iter(self._waiting))
            task, report = self._waiting[call]
            cache = self._prefixes.take(task.cache_scope, task.prompt)
            continues = not engine.is_encoder_decoder
            self._running[call] = Sequence(task, report, cache, engine.vocabulary, continues)
            del self._waiting[call]
            if call in self._announced_queue:
                report(Progress(READING, 0))

    def _announce_places(self) -> None:
        if (queue := list(self._waiting)) != self._announced_queue:
            self._announced_queue = queue
            for place, (_, report) in enumerate(self._waiting.values(), start=1):
                report(Progress(f"Number {place} in the queue"))

    def _plan(self) -> dict[int, Feed]:
        feeds = {}
        replying = sum(1 for sequence in self._running.values() if sequence.generated)
        min_chance = min(MIN_CHANCE_PER_REPLY * replying, MAX_MIN_CHANCE)
        # Shorter steps while someone is watching a reply grow.
        room = self._engine.prompt_chunk // (2 if replying else 1)
        # The oldest prompt and the shortest go first in turns, so that neither kind starves.
        order = list(self._running.items())
        if next(self._shortest_first):
            order.sort(key=lambda item: len(item[1].unread))
        for call, sequence in order:
            unread = sequence.unread
            if sequence.generated:
                tokens = unread + (sequence.draft(min_chance) if self._engine.drafts else [])
                feeds[call] = Feed(sequence.cache, tokens, logit_rows=len(tokens))
            elif room:
                chunk = unread[:room]
                room -= len(chunk)
                feeds[call] = Feed(sequence.cache, chunk, logit_rows=int(chunk == unread))
        return feeds

    def _absorb(self, call: int, logits: Floats) -> None:
        sequence = self._running[call]
        if not len(logits):
            read = len(sequence.cache.tokens) / len(sequence.tokens)
            sequence.report(Progress(READING, read))
            return
        try:
            reason = sequence.advance(logits)
        except GenerationFailed as error:
            self._running.pop(call).report(Failed(error))
            return
        if reason:
            self._finish(call, reason)

    def _finish(self, call: int, reason: FinishReason) -> None:
        sequence = self._running[call]
        self._prefixes.keep(sequence.task.cache_scope, sequence.cache)
        self._running.pop(call).report(sequence.done(reason))
