"""The decode loop: admit, plan, run, sample. One thread owns it, the model and every cache."""

from dataclasses import dataclass

from ..boundary import Task
from ..callbacks import Callback, Done, Failed, FinishReason, Progress, Usage
from ..errors import GenerationFailed, InglenookError
from .prefix_cache import PrefixCache
from .runner import Feed, Floats, Runner
from .sequence import Sequence
from .vocabulary import Vocabulary

# Prompt tokens in one step. Between steps a cancel is seen, and other replies get their turn.
PROMPT_CHUNK = 256


@dataclass(frozen=True)
class Engine:
    """A loaded model, in the terms that the scheduler needs."""

    runner: Runner
    vocabulary: Vocabulary
    cache_budget_bytes: int
    is_encoder_decoder: bool = False


class Scheduler:
    def __init__(self, engine: Engine, parallel: int) -> None:
        self._engine = engine
        self._parallel = parallel
        self._prefixes = PrefixCache(engine.runner.new_cache, engine.cache_budget_bytes)
        self._waiting: dict[int, tuple[Task, Callback]] = {}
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

    def _plan(self) -> dict[int, Feed]:
        feeds = {}
        room = PROMPT_CHUNK
        for call, sequence in self._running.items():
            unread = sequence.unread
            if sequence.generated:
                feeds[call] = Feed(sequence.cache, unread, logit_rows=1)
            elif room:
                chunk = unread[:room]
                room -= len(chunk)
                feeds[call] = Feed(sequence.cache, chunk, logit_rows=int(chunk == unread))
        return feeds

    def _absorb(self, call: int, logits: Floats) -> None:
        sequence = self._running[call]
        if not len(logits):
            read = len(sequence.cache.tokens) / len(sequence.tokens)
            sequence.report(Progress("Reading the prompt", read))
            return
        try:
            reason = sequence.advance(logits[0])
        except GenerationFailed as error:
            self._running.pop(call).report(Failed(error))
            return
        if reason:
            self._finish(call, reason)

    def _finish(self, call: int, reason: FinishReason) -> None:
        sequence = self._running[call]
        self._prefixes.keep(sequence.task.cache_scope, sequence.cache)
        self._running.pop(call).report(sequence.done(reason))
