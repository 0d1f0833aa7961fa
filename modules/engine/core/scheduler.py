"""The generation loop, with continuous batching and chunked prefill.

Each step admits waiting requests, plans a batch, runs the model and samples. One thread owns the
scheduler, the model and every cache.
"""

import itertools
import logging
import time

from ...callbacks import Callback, Failed, FinishReason
from ...errors import OUT_OF_MEMORY, GenerationFailed, InglenookError, summarise
from ...types import BackendRequest
from ..runners.base import Floats, Shortlist, StepInput
from .admission import Admission
from .cache_manager import CacheManager
from .charts import ChartCache
from .disk.disk_cache import DiskCache
from .drafting.drafter import Drafter
from .drafting.step_times import Clock
from .loaded_model import LoadedModel
from .sequence import Sequence

log = logging.getLogger(__name__)

# A running reply's cache is saved this often, so that a kill loses little of a long prefill.
SAVE_SECONDS = 20


class Scheduler:
    """Runs up to `parallel` requests at once on one model, and queues the rest."""

    def __init__(
        self,
        model: LoadedModel,
        parallel: int,
        clock: Clock = time.perf_counter,
        disk: DiskCache | None = None,
    ) -> None:
        self._disk = disk
        self._saved_at = time.monotonic()
        self._model = model
        self._clock = clock
        self._drafter = Drafter(model, clock)
        limit_bytes = model.cache_limit_bytes
        if limit_bytes is not None:
            limit_bytes -= self._drafter.cache_limit_bytes
        self._caches = CacheManager(model.runner, model.cache_budget_bytes, limit_bytes)
        self._admission = Admission(model.runner, self._caches, parallel, disk)
        self._charts = ChartCache(self._caches.prefix_cache, model.prompt_chunk)
        self._shortest_first = itertools.cycle((True, False))

    @property
    def busy(self) -> bool:
        return bool(self._admission.waiting or self._admission.running or self._admission.paused)

    def add(self, request_id: int, request: BackendRequest, callback: Callback) -> None:
        """Queues a request, unless it is for a chart that can be answered without the model."""
        try:
            sequence = Sequence(request_id, request, callback, self._model)
            if not self._admission.running:
                self._saved_at = time.monotonic()
            self._give_way_to(request)
            if request.reads_ahead:
                self._admission.paused.append(sequence)
            elif not (request.distribution_mode and self._charts.try_answer(sequence)):
                self._admission.waiting.append(sequence)
        except Exception as error:
            callback(_failure(error))

    def cancel(self, request_id: int) -> None:
        """Ends a running or waiting request. Does nothing if it has already ended."""
        admission = self._admission
        for sequence in admission.running + admission.waiting + admission.paused:
            if sequence.request_id == request_id:
                try:
                    self._finish(sequence, "cancelled")
                except Exception as error:
                    self._fail(sequence, error)

    def step(self) -> None:
        """Runs the model once on a batch of prefill and decode work, and samples from the logits.

        If this raises, the caches are half written, and the caller must call `abort_all`.
        """
        self._admission.resume_reading_ahead()
        self._save_if_due()
        for sequence in self._admission.make_room():
            self._drafter.release(sequence)
        if self._admission.waiting:
            self._admit()
            self._admission.report_waiting()
        if not self._admission.running:  # every admitted request has ended at once
            return
        batch, is_decode_only = self._plan_batch()
        if is_decode_only and self._model.run_for_shortlists:
            shortlists = self._model.run_for_shortlists(list(batch.values()))
            for sequence, rows in zip(batch, shortlists, strict=True):
                self._advance(sequence, rows)
            return
        started = self._clock()
        results = self._model.runner.run(list(batch.values()))
        if is_decode_only:
            self._drafter.record_step(results, self._clock() - started)
        for sequence, logits in zip(batch, results, strict=True):
            self._process_logits(sequence, logits)

    def abort_all(self, error: InglenookError) -> None:
        """Ends every running request with an error, and discards every cache."""
        self._caches.clear()
        self._charts.clear()
        self._drafter.clear()
        for sequence in list(self._admission.running):
            self._fail(sequence, error)

    def _give_way_to(self, request: BackendRequest) -> None:
        """Pauses all reading ahead, and ends that which the request has made out of date."""
        self._admission.pause_reading_ahead()
        if request.saves_cache:
            for sequence in list(self._admission.paused):
                if sequence.request.chat_id == request.chat_id:
                    self._finish(sequence, "cancelled")

    def _save_if_due(self) -> None:
        if self._disk and time.monotonic() - self._saved_at > SAVE_SECONDS:
            for sequence in self._admission.running:
                self._disk.save(sequence.request, sequence.cache)
            self._saved_at = time.monotonic()

    def _admit(self) -> None:
        """Starts waiting requests while there is room. An error ends only the one at fault."""
        for sequence in self._admission.candidates():
            try:
                if self._admission.try_start(sequence):
                    reason = sequence.emit_forced_tokens()
                    if reason:
                        self._finish(sequence, reason)
            except Exception as error:
                self._fail(sequence, error)

    def _plan_batch(self) -> tuple[dict[Sequence, StepInput], bool]:
        """Returns each sequence's tokens for this step, and whether none of them is in prefill.

        Every decoding sequence gets its last token and any draft tokens. The sequences in prefill
        share one chunk.
        """
        decoding = [sequence for sequence in self._admission.running if sequence.is_decoding]
        prefilling = [sequence for sequence in self._admission.running if not sequence.is_decoding]
        drafts = self._drafter.propose(decoding, is_decode_only=not prefilling)
        batch = {sequence: sequence.decode_input(drafts.get(sequence, [])) for sequence in decoding}
        budget = self._model.prompt_chunk
        if decoding:
            budget //= 2  # steps are kept shorter while someone watches a reply stream
        # Steps alternate between oldest first and shortest first, so that no prompt starves.
        if next(self._shortest_first):
            prefilling.sort(key=lambda sequence: sequence.num_pending)
        for sequence in prefilling:
            if budget:
                batch[sequence] = sequence.prefill_input(budget)
                budget -= len(batch[sequence].tokens)
        return batch, not prefilling

    def _process_logits(self, sequence: Sequence, logits: Floats) -> None:
        """Samples from one sequence's logits, or reports its progress if it is still in prefill."""
        if sequence.is_scoring_prompt:
            logits = sequence.emit_prompt_logprobs(logits)
        if not len(logits):
            sequence.end_prefill_chunk()
            return
        if not (sequence.num_generated or sequence.request.scoring):
            self._charts.put(sequence.request, logits[0])
        if sequence.request.reads_ahead or sequence.request.scoring:
            self._finish(sequence, "stop")
        elif sequence.request.distribution_mode:
            self._finish_chart(sequence, logits[0])
        else:
            self._advance(sequence, logits)

    def _finish_chart(self, sequence: Sequence, logits: Floats) -> None:
        try:
            sequence.emit_distribution(logits)
        except InglenookError as error:
            self._fail(sequence, error)
        else:
            self._finish(sequence, "stop")

    def _advance(self, sequence: Sequence, rows: Floats | list[Shortlist]) -> None:
        try:
            reason = sequence.advance(rows)
        except InglenookError as error:
            self._fail(sequence, error)
            return
        if reason:
            self._finish(sequence, reason)

    def _finish(self, sequence: Sequence, reason: FinishReason) -> None:
        """Ends a request, and hands its caches to the disk and the prefix caches."""
        if self._disk and sequence in self._admission.running:
            self._disk.save(sequence.request, sequence.cache)
        self._drafter.release(sequence)
        self._admission.remove(sequence, keep_cache=True)
        sequence.callback(sequence.done_event(reason))

    def _fail(self, sequence: Sequence, error: Exception) -> None:
        """Ends a request with an error, and discards its cache."""
        self._drafter.release(sequence)
        self._admission.remove(sequence, keep_cache=False)
        sequence.callback(_failure(error))


def _failure(error: Exception) -> Failed:
    """Returns the event that ends a request. An unexpected error is logged too."""
    if isinstance(error, InglenookError):
        return Failed(error)
    log.error("A request failed", exc_info=error)
    if isinstance(error, MemoryError):
        problem = OUT_OF_MEMORY
    else:
        problem = f"The request failed: {summarise(error)}. Try again."
    return Failed(GenerationFailed(problem))
