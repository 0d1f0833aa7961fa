"""Works out an evaluation's figures, and gives them as plain rows for JSON and CSV."""

import math
from dataclasses import dataclass

from ...types import Json
from .estimates import Estimate, mean, paired_difference
from .records import Evaluation, ModelResult

BITS_PER_NAT = 1 / math.log(2)
ESTIMATES = ("perplexity", "bits_per_byte", "difference", "kl_divergence", "top_token_agreement")


@dataclass(frozen=True)
class Figures:
    """One model's figures. Those that it lacks are None."""

    result: ModelResult
    is_reference: bool = False
    perplexity: Estimate | None = None
    bits_per_byte: Estimate | None = None
    # Its bits per byte, less the reference's.
    difference: Estimate | None = None
    kl_divergence: Estimate | None = None
    top_token_agreement: Estimate | None = None


def figures_of(evaluation: Evaluation) -> list[Figures]:
    return [_figures(evaluation, result) for result in evaluation.results]


def bits_difference(evaluation: Evaluation, first: ModelResult, second: ModelResult) -> Estimate:
    return paired_difference(first.loss, second.loss, evaluation.block_bytes).scaled(BITS_PER_NAT)


def _figures(evaluation: Evaluation, result: ModelResult) -> Figures:
    if result.problem:
        return Figures(result)
    reference = evaluation.scored[0]
    is_reference = result is reference
    loss = mean(result.loss, result.tokens)
    perplexity = math.exp(loss.value)
    return Figures(
        result,
        is_reference,
        Estimate(perplexity, loss.scaled(perplexity).margin),
        mean(result.loss, evaluation.block_bytes).scaled(BITS_PER_NAT),
        None if is_reference else bits_difference(evaluation, result, reference),
        mean(result.divergence, result.tokens) if result.divergence else None,
        mean(result.agreements, result.tokens) if result.agreements else None,
    )


def plain_rows(evaluation: Evaluation) -> list[Json]:
    """Returns a row for each result. The names are public, as `evaluate --json` prints them."""
    reference = evaluation.scored[0].model if evaluation.scored else None
    rows = []
    for figures in figures_of(evaluation):
        result = figures.result
        row: Json = {"model": result.model}
        for name in ESTIMATES:
            estimate = getattr(figures, name)
            row[name] = estimate.value if estimate else None
            row[f"{name}_margin"] = estimate.margin if estimate else None
        row |= {
            "reference": reference,
            "tokens": sum(result.tokens),
            "bytes": sum(evaluation.block_bytes),
            "prefill_tokens_per_second": result.prefill_speed,
            "decode_tokens_per_second": result.decode_speed,
            "memory_bytes": result.memory_bytes,
            "runs_on": result.runs_on,
            "notes": " ".join(result.notes) or None,
            "error": result.problem,
        }
        rows.append(row)
    return rows
