"""Runs the samplers in their order, and draws a token from the candidates that are left."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...errors import IN_MODEL_SETTINGS, GenerationFailed
from ...params import Sampling
from ..runners.base import Floats, Shortlist
from . import constraints, repetition, shortlists, temperature, truncation
from .candidates import Candidates, SamplerFunction, SamplerInput, SamplerState
from .resolved_tokens import ResolvedTokens, TokenLookup

CONSTRAINTS: Mapping[str, SamplerFunction] = {
    "output_format": constraints.output_format,
    "bans": constraints.bans,
    "logit_bias": constraints.logit_bias,
}
PENALTIES: Mapping[str, SamplerFunction] = {
    "repetition_penalty": repetition.repetition_penalty,
    "presence_penalty": repetition.presence_penalty,
    "frequency_penalty": repetition.frequency_penalty,
    "dry": repetition.dry,
    "encoder_repetition_penalty": repetition.encoder_repetition_penalty,
    "no_repeat_ngram": repetition.no_repeat_ngram,
}
TEMPERATURES: Mapping[str, SamplerFunction] = {
    "temperature": temperature.temperature,
    "dynamic_temperature": temperature.dynamic_temperature,
    "quadratic_sampling": temperature.quadratic_sampling,
}
CHAIN: Mapping[str, SamplerFunction] = {
    **PENALTIES,
    **TEMPERATURES,
    "top_n_sigma": truncation.top_n_sigma,
    "top_k": truncation.top_k,
    "top_p": truncation.top_p,
    "typical_p": truncation.typical_p,
    "epsilon_cutoff": truncation.epsilon_cutoff,
    "eta_cutoff": truncation.eta_cutoff,
    "tfs": truncation.tfs,
    "top_a": truncation.top_a,
    "min_p": truncation.min_p,
    "adaptive_p": temperature.adaptive_p,
    "mirostat": truncation.mirostat,
    "xtc": truncation.xtc,
}
DRAW_BLOCK = 512

# For each sampler by name, in the order in which they ran: the candidates before and after it.
SamplerTrace = dict[str, tuple[Candidates, Candidates]]


def ordered_samplers(sampling: Sampling) -> dict[str, SamplerFunction]:
    """Returns the samplers to run, by name and in order. The constraints always come first."""
    names = sampling.sampler_priority.split()
    if not sampling.do_sample or sampling.temperature < temperature.GREEDY_BELOW:
        penalties = {name: PENALTIES[name] for name in names if name in PENALTIES}
        return {**CONSTRAINTS, **penalties, "greedy": temperature.greedy}
    if sampling.temperature_last:
        names.sort(key=lambda name: name in TEMPERATURES)
    return {**CONSTRAINTS, **{name: CHAIN[name] for name in names}}


def initial_candidates(logits: Floats) -> Candidates:
    """Returns the tokens that the model has not ruled out. Raises if its logits are broken."""
    if not np.isfinite(logits.max()):
        raise GenerationFailed(
            "The model produced NaN or infinite values. Choose the precision bf16 or fp32 "
            f"{IN_MODEL_SETTINGS}, or with --dtype."
        )
    candidates = Candidates(logits)
    if logits.min() > temperature.LOWEST_LOGIT:
        return candidates
    # Some models rule tokens out with minus infinity, or with the lowest float.
    return candidates.where(logits > temperature.LOWEST_LOGIT)


class SamplerChain:
    """One sequence's samplers, with their state and their random generator.

    The random numbers that it draws do not depend on the logits.
    """

    def __init__(
        self, sampling: Sampling, token_lookup: TokenLookup, prompt_length: int = 0
    ) -> None:
        state = SamplerState(2 * sampling.mirostat_tau, sampling.adaptive_target)
        self._base_input = SamplerInput(
            sampling, [], prompt_length, ResolvedTokens(sampling, token_lookup), state
        )
        self._samplers = ordered_samplers(sampling)
        self._random = np.random.default_rng(sampling.seed)

    def make_input(
        self, history: list[int], may_end: bool = True, allowed: NDArray[np.bool_] | None = None
    ) -> SamplerInput:
        """Returns the samplers' input for the token that follows `history`."""
        return replace(self._base_input, history=history, may_end=may_end, allowed=allowed)

    def apply(self, logits: Floats, step: SamplerInput) -> tuple[Candidates, SamplerTrace]:
        """Runs every sampler. Returns the candidates that are left, and what each sampler did."""
        candidates = initial_candidates(logits)
        trace: SamplerTrace = {}
        for name, sampler in self._samplers.items():
            before = candidates
            candidates = sampler(before, step)
            trace[name] = (before, candidates)
        return candidates, trace

    def sample(self, logits: Floats, step: SamplerInput) -> int:
        """Runs every sampler, draws a token, and updates the samplers' state."""
        xtc_probability = step.sampling.xtc_probability
        if xtc_probability:
            step = replace(step, apply_xtc=self._random.random() < xtc_probability)
        candidates, trace = self.apply(logits, step)
        token = candidates.id_at(_draw_position(candidates.weights(), self._random))
        if "greedy" not in trace:
            self._update_state(token, trace)
        return token

    def sample_shortlist(self, shortlist: Shortlist, step: SamplerInput) -> int | None:
        """Draws the token that `sample` would, or returns None if that takes the whole row."""
        candidates = shortlists.survivors(self._samplers, shortlist, step)
        if candidates is None:
            return None
        return candidates.id_at(_draw_position(candidates.weights(), self._random))

    def _update_state(self, token: int, trace: SamplerTrace) -> None:
        """Updates Mirostat's and adaptive-p's state with the sampled token's probability."""
        sampling = self._base_input.sampling
        state = self._base_input.state
        if sampling.mirostat_mode:
            _, after = trace["mirostat"]
            [prob] = after.probs_of([token])
            error = -math.log2(max(prob, np.finfo(np.float32).tiny)) - sampling.mirostat_tau
            state = replace(state, max_surprise=state.max_surprise - sampling.mirostat_eta * error)
        if sampling.adaptive_target:
            before, _ = trace["adaptive_p"]
            [prob] = before.probs_of([token])
            decay = sampling.adaptive_decay
            average_prob = decay * state.average_prob + (1 - decay) * float(prob)
            state = replace(state, average_prob=average_prob)
        self._base_input = replace(self._base_input, state=state)


def _draw_position(weights: Floats, random: np.random.Generator) -> int:
    """Returns a random position in `weights`, with a probability in proportion to its weight.

    It draws a block first and then a position in that block, because a cumulative sum over the
    whole vocabulary is slow. Each draw has its own random number. With a single one, a rounding
    error in any earlier block, such as between a batched and a lone run, would turn a rare token
    into its neighbour.
    """
    position = 0
    for size in (DRAW_BLOCK, 1):
        sums = np.add.reduceat(weights, np.arange(0, len(weights), size))
        cumulative = sums.cumsum(dtype=np.float64)
        point = min(random.random() * cumulative[-1], np.nextafter(cumulative[-1], 0))
        index = int(cumulative.searchsorted(point, side="right"))
        position += index * size
        weights = weights[index * size : (index + 1) * size]
    return position
