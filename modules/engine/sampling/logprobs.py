"""Token probabilities for the page and the API: alternatives, and the next-token distribution."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...callbacks import DistributionEntry, TokenDistribution, TokenProb
from ..runners.base import Floats, Shortlist
from .candidates import Candidates, Ids, SamplerInput
from .chain import SamplerChain, SamplerTrace
from .resolved_tokens import TokenLookup

ALTERNATIVES = 8
CHART_BARS = 8
# A token with less than this share of the likeliest token's probability is not an alternative.
NEGLIGIBLE_SHARE = 1e-4


def top_indices(values: Floats, count: int) -> Ids:
    """Returns the indices of the `count` largest values, from the largest down."""
    if len(values) > count:
        top = np.argpartition(values, -count)[-count:]
    else:
        top = np.arange(len(values))
    return top[np.argsort(-values[top], kind="stable")]


def alternatives(
    logits: Floats, chosen: int, step: SamplerInput, token_lookup: TokenLookup
) -> tuple[TokenProb, ...]:
    """Returns the chosen token, and then the likeliest others that the grammar allows.

    The probabilities are the model's own, before any sampler, to three significant figures.
    """
    weights = Candidates(logits).weights()
    total = float(weights.sum())
    likely = np.flatnonzero(weights >= NEGLIGIBLE_SHARE)
    if step.allowed is not None:
        likely = likely[step.allowed.take(likely, mode="clip")]
    top_ids = likely[top_indices(weights[likely], ALTERNATIVES)].tolist()
    ids = dict.fromkeys([chosen, *top_ids])  # without duplicates, and in order
    return tuple(
        TokenProb(i, token_lookup.piece(i), float(f"{weights[i] / total:.3g}")) for i in ids
    )


def shortlist_alternatives(
    shortlist: Shortlist, chosen: int, token_lookup: TokenLookup
) -> tuple[TokenProb, ...]:
    """Returns what `alternatives` would for the whole row. The chosen token must be on the list."""
    probs = np.exp(shortlist.logits - shortlist.log_total)
    likely = np.flatnonzero(probs >= NEGLIGIBLE_SHARE * probs.max())
    top = likely[top_indices(probs[likely], ALTERNATIVES)].tolist()
    ids = shortlist.ids.tolist()
    return tuple(
        TokenProb(ids[i], token_lookup.piece(ids[i]), float(f"{probs[i]:.3g}"))
        for i in dict.fromkeys([ids.index(chosen), *top])
    )


def top_probs(
    logits: Floats, chosen: int, count: int, token_lookup: TokenLookup
) -> tuple[TokenProb, ...]:
    """Returns the chosen token and then the `count` likeliest, with unrounded probabilities.

    The chosen token appears twice if it is among the likeliest.
    """
    weights = np.exp(logits.astype(np.float64) - logits.max())
    total = weights.sum()
    ids = [chosen]
    if count:
        ids += top_indices(logits, count).tolist()
    return tuple(TokenProb(i, token_lookup.piece(i), float(weights[i] / total)) for i in ids)


class Outcome(NamedTuple):
    """What the samplers make of one row of logits."""

    # The probability with which each token id would be sampled.
    probs: Floats
    survivors: Candidates
    trace: SamplerTrace


def apply_samplers(chain: SamplerChain, logits: Floats, step: SamplerInput) -> Outcome:
    """Runs the same chain that sampling does, and draws no token.

    XTC applies at random, so the probabilities with and without it are mixed.
    """
    xtc_probability = step.sampling.xtc_probability
    runs = []
    for apply_xtc, weight in [(False, 1 - xtc_probability), (True, xtc_probability)]:
        if weight:
            kept, trace = chain.apply(logits, replace(step, apply_xtc=apply_xtc))
            runs.append((weight, kept, trace))
    all_ids = np.arange(len(logits))
    probs = np.sum([weight * kept.probs_of(all_ids) for weight, kept, _ in runs], axis=0)
    _, survivors, trace = runs[0]
    return Outcome(probs, survivors, trace)


def distribution(
    chain: SamplerChain,
    logits: Floats,
    step: SamplerInput,
    token_lookup: TokenLookup,
    count: int = CHART_BARS,
) -> TokenDistribution:
    """Returns the likeliest tokens' probabilities before and after the samplers, for the chart."""
    outcome = apply_samplers(chain, logits, step)
    return describe(Candidates(logits).probs(), outcome, token_lookup, count)


def describe(
    before: Floats, outcome: Outcome, token_lookup: TokenLookup, count: int, seen: Ids | None = None
) -> TokenDistribution:
    """Returns the chart of an outcome. With `seen`, it shows and counts only those token ids."""

    def size(candidates: Candidates) -> int:
        return len(candidates if seen is None else candidates.find(seen)[0])

    after, survivors, trace = outcome
    ids = np.arange(len(before)) if seen is None else seen
    shown = ids[top_indices(np.maximum(before, after)[ids], count)]
    bars = (
        DistributionEntry(
            i, token_lookup.piece(i), float(before[i]), float(after[i]), _cut_by(i, trace)
        )
        for i in shown[np.argsort(-before[shown], kind="stable")].tolist()
    )
    cuts = ((name, size(kept)) for name, (given, kept) in trace.items() if size(kept) < size(given))
    return TokenDistribution(tuple(bars), len(before), size(survivors), tuple(cuts))


def _cut_by(token: int, trace: SamplerTrace) -> str | None:
    """Returns the name of the sampler that removed a token, or None if it is still a candidate."""
    for name, (_, kept) in trace.items():
        positions, _ = kept.find(np.array([token]))
        if not len(positions):
            return name
    return None
