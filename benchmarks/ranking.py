"""Simulates people who pick in Rank, to see how far its intervals and its verdict can be trusted.

Each person's taste follows the Bradley-Terry model exactly, so the true scores are known.
"""

import argparse
import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from modules.lab.ranking.bradley_terry import Fit, Floats, Match, fit

CONTESTANTS = 4
PICKS = 30
# The standard deviations of the true strengths. With 0, all contestants are equally good.
SPREADS = (0, 0.5, 1, 1.5)


def simulate(random: np.random.Generator, strengths: Floats, picks: int) -> Iterator[Fit]:
    """Yields the fit after each pick. As in the tab, each pair is the most informative one."""
    pairs = list(combinations(range(len(strengths)), 2))
    matches: list[Match] = []
    found = fit(len(strengths), matches)
    for _ in range(picks):
        pair = pairs[int(np.argmax([found.information(*each) for each in pairs]))]
        first_wins = random.logistic() < strengths[pair[0]] - strengths[pair[1]]
        matches.append(Match(pair, pair[:1] if first_wins else pair[1:]))
        found = fit(len(strengths), matches)
        yield found


def share_covered(found: Fit, strengths: Floats) -> float:
    """Returns the share of the contestants whose true score is within their interval."""
    covered = []
    for player, strength in enumerate(strengths):
        rivals = [other for other in range(len(strengths)) if other != player]
        truth = 1 / (1 + math.exp(strengths[rivals].mean() - strength))
        chance = found.win_chance(player, rivals)
        covered.append(chance.low < truth < chance.high)
    return float(np.mean(covered))


def names_a_false_winner(found: Fit, strengths: Floats) -> bool:
    leader, *others = map(int, np.argsort(-found.strengths))
    is_clear = all(found.is_ahead(leader, other) for other in others)
    return is_clear and strengths[leader] <= strengths[others].max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=500)
    parser.add_argument("--contestants", type=int, default=CONTESTANTS)
    flags = parser.parse_args()
    random = np.random.default_rng(0)
    print("| Spread | Scores within their interval | False winner at the end | At any pick |")
    for spread in SPREADS:
        results = []
        for _ in range(flags.people):
            strengths = random.normal(0, spread, flags.contestants)
            fits = list(simulate(random, strengths, PICKS))
            is_false = [names_a_false_winner(found, strengths) for found in fits]
            results.append((share_covered(fits[-1], strengths), is_false[-1], any(is_false)))
        cells = " | ".join(f"{share:.1%}" for share in np.mean(results, axis=0))
        print(f"| {spread} | {cells} |")


if __name__ == "__main__":
    main()
