"""An evaluation for people to read, in the page or a terminal: a table, and findings in words."""

import math
from itertools import pairwise

from ...memory import format_size
from .estimates import Estimate, paired_difference
from .figures import Figures, bits_difference, figures_of
from .labels import Label
from .records import Disagreement, Evaluation, ModelResult

MAX_DECIMALS = 6
HEADINGS = (
    *("Model", "Perplexity", "Bits per byte", "KL divergence", "Same top token"),
    *("Tokens", "Prefill, tok/s", "Decode, tok/s", "Memory"),
)


def with_margin(estimate: Estimate | None, decimals: int = 1) -> str:
    """Writes an estimate with at least `decimals` places, and with two digits of its margin."""
    if estimate is None:
        return ""
    size = estimate.margin or abs(estimate.value) / 10
    if size:
        decimals = min(max(decimals, 1 - math.floor(math.log10(size))), MAX_DECIMALS)
    if estimate.value >= 1e9:
        return f"{estimate.value:.2e}"
    text = f"{estimate.value:,.{decimals}f}"
    return text if estimate.margin is None else f"{text} ± {estimate.margin:,.{decimals}f}"


def table(evaluation: Evaluation, label: Label = str) -> list[list[str]]:
    """Returns the headings and a row for each scored model, without the empty columns."""
    has_others = len(evaluation.scored) > 1
    rows = [_row(each, label, has_others) for each in figures_of(evaluation) if each.perplexity]
    columns = [column for column in zip(HEADINGS, *rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def _row(figures: Figures, label: Label, has_others: bool) -> list[str]:
    result = figures.result
    agreement = figures.top_token_agreement
    return [
        label(result.model) + (" (reference)" if figures.is_reference and has_others else ""),
        with_margin(figures.perplexity, decimals=2),
        with_margin(figures.bits_per_byte, decimals=3),
        with_margin(figures.kl_divergence),
        f"{with_margin(agreement.scaled(100))}%" if agreement else "",
        f"{sum(result.tokens):,}",
        _speed(result.prefill_speed),
        _speed(result.decode_speed),
        format_size(result.memory_bytes) if result.memory_bytes else "",
    ]


def _speed(rate: float | None) -> str:
    return f"{rate:,.{1 if rate < 100 else 0}f}" if rate else ""


def findings(evaluation: Evaluation, label: Label = str) -> list[str]:
    """Says which differences are real: each from the reference, and between the runners-up."""
    if not evaluation.scored:
        return []
    reference, *others = evaluation.scored
    if bits_difference(evaluation, reference, reference).margin is None:
        return ["The text is too short for error bars, so any difference may be chance."]
    lines = [_on_bits(evaluation, other, reference, label) for other in others]
    comparable = [other for other in others if other.divergence]
    if len(comparable) < len(others):
        by_loss = sorted(others, key=lambda result: sum(result.loss))
        lines += [_on_bits(evaluation, *pair, label) for pair in pairwise(by_loss)]
    comparable.sort(key=lambda result: sum(result.divergence or ()))
    return lines + [_on_divergence(*pair, label) for pair in pairwise(comparable)]


def _on_bits(evaluation: Evaluation, first: ModelResult, second: ModelResult, label: Label) -> str:
    difference = bits_difference(evaluation, first, second)
    one, other = label(first.model), label(second.model)
    size = f"{with_margin(Estimate(abs(difference.value), difference.margin))} bits per byte"
    if difference.is_within_error:
        return f"{one} and {other} differ by {size}, which is within the error."
    verdict = "worse" if difference.value > 0 else "better"
    return f"{one} predicts the text {verdict} than {other}, by {size}."


def _on_divergence(closer: ModelResult, farther: ModelResult, label: Label) -> str:
    assert closer.divergence and farther.divergence
    difference = paired_difference(farther.divergence, closer.divergence, closer.tokens)
    one, other = label(closer.model), label(farther.model)
    size = f"{with_margin(difference)} in KL divergence"
    if difference.is_within_error:
        return f"{one} and {other} differ by {size}, which is within the error."
    return f"{one} is closer to the reference than {other}, by {size}."


def size_of(place: Disagreement) -> str:
    if place.divergence is not None:
        return f"KL divergence {place.divergence:.2g}"
    return f"{abs(place.extra_bits):.1f} bits {'worse' if place.extra_bits > 0 else 'better'}"


def problems(evaluation: Evaluation, label: Label = str) -> list[str]:
    return [
        f"{label(result.model)} was not scored. {result.problem}"
        for result in evaluation.results
        if result.problem
    ]


def notes(evaluation: Evaluation, label: Label = str) -> list[str]:
    """Returns what was scored, and what is special about each model's figures."""
    part = "the start of " if evaluation.is_cut else ""
    sources = ", ".join(evaluation.sources)
    lines = [
        f"Scored on {sum(evaluation.block_bytes):,} bytes: {part}{sources}. "
        "Each ± is a 95% confidence interval."
    ]
    for result in evaluation.scored:
        if result.notes:
            lines.append(" ".join([f"{label(result.model)}:", *result.notes]))
    return lines


def runs(evaluation: Evaluation) -> list[str]:
    return [f"{result.model} ran on {result.runs_on}." for result in evaluation.scored]
