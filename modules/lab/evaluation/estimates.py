"""Means with confidence intervals, from sums by block."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# The 97.5th percentile of Student's t, by the number of blocks. Fewer give no useful interval.
T_BY_BLOCKS = {4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36, 9: 2.31, 10: 2.26, 13: 2.18, 20: 2.09}


@dataclass(frozen=True)
class Estimate:
    value: float
    # Half the width of its 95% confidence interval. None if the text is too short to tell.
    margin: float | None

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, None if self.margin is None else self.margin * factor)

    @property
    def is_within_error(self) -> bool:
        """Whether it may well be zero."""
        return self.margin is None or abs(self.value) <= self.margin


def mean(sums: Sequence[float], counts: Sequence[float]) -> Estimate:
    """Returns sum(sums) / sum(counts). Blocks count as independent, and their tokens do not."""
    total = sum(counts)
    value = sum(sums) / total
    blocks = len(counts)
    if blocks < min(T_BY_BLOCKS):
        return Estimate(value, None)
    residuals = np.subtract(sums, np.multiply(value, counts))
    standard_error = math.sqrt(blocks / (blocks - 1) * np.square(residuals).sum()) / total
    t = np.interp(blocks, list(T_BY_BLOCKS), list(T_BY_BLOCKS.values()))
    return Estimate(value, float(t * standard_error))


def paired_difference(
    first: Sequence[float], second: Sequence[float], counts: Sequence[float]
) -> Estimate:
    """Returns the mean of `first` less that of `second`.

    What is hard for one model is hard for the other, so this is far surer than either mean.
    """
    return mean(np.subtract(first, second).tolist(), counts)
