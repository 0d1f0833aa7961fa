import math
from itertools import combinations

import numpy as np
import pytest

from benchmarks.ranking import share_covered, simulate
from modules.lab.ranking.bradley_terry import Match, connected_groups, fit

NO_PRIOR = 1000
# The 1987 season of baseball's American League East: how often each row's team beat each column's.
# The table was not copied from a source. Its only check is that it gives the published estimates.
BASEBALL = [
    [0, 7, 9, 7, 7, 9, 11],
    [6, 0, 7, 5, 11, 9, 9],
    [4, 6, 0, 7, 7, 8, 12],
    [6, 8, 6, 0, 6, 7, 10],
    [6, 2, 6, 7, 0, 7, 12],
    [4, 4, 5, 6, 6, 0, 6],
    [2, 4, 1, 3, 1, 7, 0],
]
# From the tests of the R package BradleyTerry2, which cite table 10.11 of Agresti's Categorical
# Data Analysis (2002).
PUBLISHED_LEADS = [1.58, 1.44, 1.29, 1.25, 1.11, 0.68]


def wins(winner, loser, count=1):
    return [Match((winner, loser), (winner,))] * count


def baseball_leads():
    """Returns each team's lead over the last, and the standard errors of those leads."""
    matches = [
        m for i, row in enumerate(BASEBALL) for j, n in enumerate(row) for m in wins(i, j, n)
    ]
    found = fit(7, matches, NO_PRIOR)
    covariance = found.covariance
    variances = np.diag(covariance)[:6] + covariance[6, 6] - 2 * covariance[6, :6]
    return found.strengths[:6] - found.strengths[6], np.sqrt(variances)


def test_without_a_prior_it_gives_the_published_estimates():
    leads, _ = baseball_leads()
    assert leads == pytest.approx(PUBLISHED_LEADS, abs=0.005)


def test_without_a_prior_it_agrees_with_zermelos_iteration_and_logistic_regression():
    won = np.array(BASEBALL)
    games = won + won.T
    weights = np.ones(7)
    for _ in range(1000):
        weights = won.sum(axis=1) / (games / np.add.outer(weights, weights)).sum(axis=1)
    # The Fisher information of a logistic regression that has the last team as its baseline.
    information = np.zeros((6, 6))
    for one, other in combinations(range(7), 2):
        predictors = (np.eye(7)[one] - np.eye(7)[other])[:6]
        chance = weights[one] / (weights[one] + weights[other])
        information += games[one, other] * chance * (1 - chance) * np.outer(predictors, predictors)

    leads, errors = baseball_leads()
    assert leads == pytest.approx(np.log(weights[:6] / weights[6]), abs=1e-5)
    assert errors == pytest.approx(np.sqrt(np.diag(np.linalg.inv(information))), abs=1e-5)


def test_two_players_get_their_share_of_wins_with_the_interval_of_its_log_odds():
    chance = fit(2, wins(0, 1, 8) + wins(1, 0, 2), NO_PRIOR).win_chance(0, [1])
    margin = 1.96 * math.sqrt(1 / 8 + 1 / 2)
    odds = [4, 4 / math.exp(margin), 4 * math.exp(margin)]
    assert chance == pytest.approx([each / (1 + each) for each in odds], abs=1e-5)


def test_two_ties_are_a_win_for_each():
    tied = fit(2, wins(0, 1) + [Match((0, 1), (0, 1))] * 2)
    split = fit(2, wins(0, 1, 2) + wins(1, 0))
    assert tied.win_chance(0, [1]) == pytest.approx(split.win_chance(0, [1]))


def test_choices_among_three_give_strengths_in_proportion_to_the_wins():
    matches = [Match((0, 1, 2), (winner,)) for winner in (0, 0, 0, 0, 1, 1, 2)]
    weights = np.exp(fit(3, matches, NO_PRIOR).strengths)
    assert weights / weights[2] == pytest.approx([4, 2, 1], abs=1e-4)


@pytest.mark.parametrize(("count", "is_clear"), [(1, False), (5, False), (6, True), (5000, True)])
def test_an_unbeaten_player_has_a_finite_strength_and_needs_six_wins(count, is_clear):
    found = fit(2, wins(0, 1, count))
    assert 0.5 < found.win_chance(0, [1]).value < 1
    assert found.is_ahead(0, 1) == is_clear


def test_a_match_tells_more_if_it_is_open_and_its_players_are_little_known():
    found = fit(6, wins(0, 1, 3) + wins(1, 0, 3) + wins(2, 3, 6))
    assert found.information(4, 5) > found.information(0, 1)
    assert found.information(0, 1) > found.information(2, 3)


def test_players_are_grouped_by_chains_of_matches():
    matches = wins(5, 6) + wins(0, 1) + wins(2, 3) + wins(1, 2)
    assert connected_groups(matches) == [[0, 1, 2, 3], [5, 6]]


@pytest.mark.parametrize("spread", [0.3, 1, 1.5])
@pytest.mark.long
def test_the_intervals_hold_the_true_score_about_95_times_in_100(spread):
    random = np.random.default_rng(0)
    shares = []
    for _ in range(200):
        strengths = random.normal(0, spread, 4)
        *_, found = simulate(random, strengths, 20)
        shares.append(share_covered(found, strengths))
    assert np.mean(shares) == pytest.approx(0.95, abs=0.03)
