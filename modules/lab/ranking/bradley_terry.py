"""Estimates strengths from choices, with the Bradley-Terry model and a normal prior.

A player is chosen with a probability that is proportional to exp(strength), which also covers a
choice among more than two. Uncertainty comes from the Laplace approximation of the posterior.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The standard deviation of each strength. It keeps that of an unbeaten player finite.
PRIOR_DEVIATION = 1.5
Z_95 = 1.96
MAX_STEPS = 100
# Newton's method could overshoot with longer steps than this.
MAX_STEP = 1.0
TOLERANCE = 1e-9

Floats = NDArray[np.float64]


class Match(NamedTuple):
    """A choice among players. Those who tie share the win."""

    players: tuple[int, ...]
    winners: tuple[int, ...]


class Estimate(NamedTuple):
    """A probability, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Fit:
    """The posterior of all strengths."""

    strengths: Floats
    covariance: Floats

    def win_chance(self, player: int, rivals: list[int]) -> Estimate:
        """Returns a player's chance against one whose strength is the mean of the rivals'."""
        lead, variance = self._lead(player, rivals)
        margin = Z_95 * math.sqrt(variance)
        return Estimate(_sigmoid(lead), _sigmoid(lead - margin), _sigmoid(lead + margin))

    def is_ahead(self, player: int, rival: int) -> bool:
        """Returns whether the whole interval of a player's chance against a rival is above even."""
        return self.win_chance(player, [rival]).low > 0.5

    def information(self, player: int, rival: int) -> float:
        """Returns how much one more match between two players is expected to tell, in nats."""
        lead, variance = self._lead(player, [rival])
        chance = _sigmoid(lead)
        return math.log1p(chance * (1 - chance) * variance) / 2

    def _lead(self, player: int, rivals: list[int]) -> tuple[float, float]:
        """Returns the mean and variance of a player's strength less the mean of the rivals'."""
        weights = np.zeros(len(self.strengths))
        weights[rivals] = -1 / len(rivals)
        weights[player] = 1
        return float(weights @ self.strengths), float(weights @ self.covariance @ weights)


def fit(player_count: int, matches: Iterable[Match], prior: float = PRIOR_DEVIATION) -> Fit:
    """Finds the posterior's mode by Newton's method. Players are numbered from 0."""
    wins = np.zeros(player_count)
    line_ups: Counter[tuple[int, ...]] = Counter()
    for match in matches:
        wins[list(match.winners)] += 1 / len(match.winners)
        line_ups[tuple(sorted(match.players))] += 1
    counts = np.array(list(line_ups.values()))
    took_part = np.zeros((len(line_ups), player_count))
    for row, players in enumerate(line_ups):
        took_part[row, list(players)] = 1

    strengths = np.zeros(player_count)
    for _ in range(MAX_STEPS):
        chances = took_part * np.exp(strengths)
        chances /= chances.sum(axis=1, keepdims=True)
        expected_wins = counts @ chances
        gradient = wins - expected_wins - strengths / prior**2
        precision = np.diag(expected_wins + 1 / prior**2) - (chances.T * counts) @ chances
        step = np.linalg.solve(precision, gradient)
        size = np.abs(step).max(initial=0)
        if size < TOLERANCE:
            break
        strengths += step * min(1, MAX_STEP / size)
    return Fit(strengths, np.linalg.inv(precision).astype(np.float64))


def connected_groups(matches: Iterable[Match]) -> list[list[int]]:
    """Returns the groups of players whom a chain of matches links, the largest first."""
    groups: list[set[int]] = []
    for match in matches:
        linked = [group for group in groups if not group.isdisjoint(match.players)]
        groups = [group for group in groups if group not in linked]
        groups.append(set(match.players).union(*linked))
    return sorted((sorted(group) for group in groups), key=lambda group: (-len(group), group))


def _sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-value))
