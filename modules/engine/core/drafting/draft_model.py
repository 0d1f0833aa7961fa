"""Runs a draft model for a batch of decoding sequences, on caches of its own."""

from dataclasses import replace

from ...runners.base import Runner, StepInput
from ..cache_manager import CacheManager
from ..sequence import Sequence
from ..snapshots import SnapshotPlan, snapshot_lengths
from ..speculative_decoding import MAX_DRAFT
from .acceptance import Acceptance
from .draft_sequence import DraftSequence
from .policy import DraftPolicy
from .step_times import Clock


class DraftModel:
    """Proposes a small model's likeliest tokens, for as long as its policy says that they pay."""

    def __init__(
        self, runner: Runner, caches: CacheManager, end_ids: frozenset[int], clock: Clock
    ) -> None:
        self._runner = runner
        self._caches = caches
        self._end_ids = end_ids
        self._clock = clock
        self._policy = DraftPolicy()
        # None stands for a sequence whose cache there was no memory for.
        self._states: dict[Sequence, DraftSequence | None] = {}
        # A new sequence starts from what the last one has learnt.
        self._last_acceptance = Acceptance()
        # Padding can make the two models' logits differ in length.
        self._main_vocabulary_size = 0
        self._vocabulary_size = 0
        # What the present trial has cost so far. It lasts until there is a draft to measure.
        self._trial_seconds = 0.0

    def record_main_step(self, sequences: int, rows: int, width: int, seconds: float) -> None:
        """Takes note of a decoding step of the main model, whose logits had this width."""
        self._main_vocabulary_size = width
        self._policy.record_main_step(sequences, rows, seconds)

    def propose(self, limits: dict[Sequence, int], rows: int) -> dict[Sequence, list[int]]:
        """Returns drafts for some of the sequences, each no longer than its limit.

        The main model's step has `rows` rows without them.
        """
        if not self._policy.step_times.is_measured:
            return {}
        if self._policy.is_baseline_due:
            return {sequence: [] for sequence in limits}
        states = {}
        for sequence in limits:
            state = self._updated_state(sequence)
            if state:
                states[state] = sequence
        if not states:
            return {}
        acceptance_rates = [state.acceptance.rate for state in states]
        token_rate, pays = self._policy.token_rate(rows, acceptance_rates)
        if not pays and not self._policy.is_trial_due:
            return {}

        started = self._clock()
        self._read([state for state in states if state.is_behind], rows)
        ready = {state: limits[states[state]] for state in states if not state.is_behind}
        self._draft(ready, rows, token_rate)
        lengths = self._policy.draft_lengths([state.probs for state in ready], rows, token_rate)
        if not pays:
            lengths = [max(length, 1) for length in lengths]  # a trial measures the rows too
            self._trial_seconds += self._clock() - started
            if ready:
                self._end_trial(rows, sum(lengths))
        drafts = zip(ready, lengths, strict=True)
        return {states[state]: state.draft[:length] for state, length in drafts if length}

    def release(self, sequence: Sequence) -> None:
        """Hands the cache of a sequence that has stopped running to the prefix cache."""
        state = self._states.pop(sequence, None)
        if state is None:
            return
        state.follow(self._readable(sequence.tokens[len(state.tokens) :]))
        self._last_acceptance = state.acceptance
        request = sequence.request
        self._caches.release(request.cache_scope, state.cache, request.is_background)
        if self._trial_seconds:  # or short replies to long prompts would keep it going for ever
            self._end_trial(rows=1, draft_rows=0)

    def clear(self) -> None:
        self._states.clear()
        self._caches.clear()

    def _end_trial(self, rows: int, draft_rows: int) -> None:
        self._policy.record_trial(self._trial_seconds, rows, draft_rows)
        self._trial_seconds = 0.0

    def _updated_state(self, sequence: Sequence) -> DraftSequence | None:
        """Returns a sequence's state with its latest tokens, or None if there is no room for it."""
        if sequence not in self._states:
            self._states[sequence] = self._new_state(sequence)
        state = self._states[sequence]
        if state is None:
            return None
        state.follow(self._readable(sequence.tokens[len(state.tokens) :]))
        if self._caches.reserve(state.cache, len(state.tokens) + MAX_DRAFT):
            return state
        self.release(sequence)
        self._states[sequence] = None
        return None

    def _new_state(self, sequence: Sequence) -> DraftSequence:
        if not self._vocabulary_size:
            [logits] = self._runner.run([StepInput(self._runner.new_cache(), [0], 1)])
            self._vocabulary_size = logits.shape[1]
        scope = sequence.request.cache_scope
        tokens = self._readable(sequence.tokens)
        prompt_length = len(sequence.request.prompt)
        prefix_cache = self._caches.prefix_cache
        forgets = self._runner.needs_snapshots
        shared_length = prefix_cache.shared_length(scope, tokens) if forgets else 0
        cache = prefix_cache.take(scope, tokens)
        snapshots = SnapshotPlan()
        if forgets:
            lengths = snapshot_lengths(prompt_length, len(cache.tokens), shared_length)
            snapshots = SnapshotPlan(lengths)
        acceptance = replace(self._last_acceptance)
        return DraftSequence(tokens, prompt_length, cache, snapshots, acceptance)

    def _readable(self, tokens: list[int]) -> list[int]:
        """Returns the tokens with a stand-in for any that the draft model has no embedding for."""
        return [token if token < self._vocabulary_size else 0 for token in tokens]

    def _read(self, states: list[DraftSequence], rows: int) -> None:
        """Reads one chunk, shared among sequences that the draft model is behind with."""
        budget = self._policy.read_tokens
        batch = {}
        for state in states:
            if budget:
                batch[state] = state.read_input(budget)
                budget -= len(batch[state].tokens)
        if not batch:
            return
        started = self._clock()
        results = self._runner.run(list(batch.values()))
        self._policy.record_read(self._policy.read_tokens - budget, self._clock() - started, rows)
        for state, logits in zip(batch, results, strict=True):
            state.end_read(logits[:, : self._main_vocabulary_size])

    def _draft(self, limits: dict[DraftSequence, int], rows: int, token_rate: float) -> None:
        """Extends the drafts together, a token at a time, until no further token would pay."""
        states = list(limits)
        while states:
            started = self._clock()
            batch = [state.draft_input(self._runner.needs_snapshots) for state in states]
            for state, logits in zip(states, self._runner.run(batch), strict=True):
                state.extend_draft(logits[0, : self._main_vocabulary_size], self._end_ids)
            self._policy.record_draft_step(self._clock() - started)
            rows += len(states)
            states = [each for each in states if len(each.draft) < limits[each] and each.can_extend]
            next_probs = [state.probs[-1] * state.acceptance.rate for state in states]
            worth = self._policy.worth_extending(next_probs, rows, token_rate)
            states = [state for state, is_worth in zip(states, worth, strict=True) if is_worth]
