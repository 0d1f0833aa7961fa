"""Adds picks and replies up to a ranking, and says in words how far it can be trusted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from ...library.content.presets import Preset
from .bradley_terry import Estimate, Fit, Match, connected_groups, fit
from .contestants import model_label, preset_label
from .pairs import matches_of
from .records import Contestant, Pick, Reply

# Before this many wins, being unbeaten is not worth a remark.
MIN_UNBEATEN_WINS = 3


@dataclass
class Standing:
    """A contestant's row in the ranking."""

    preset: str
    model: str
    # What sets it apart from the others: its preset, its model or both.
    name: str
    # These are None if it has only been in Compare, whose replies are not kept.
    repetition: float | None
    words: float | None
    # This also needs replies with two seeds.
    variety: float | None
    won: int
    tied: int
    lost: int
    # Its chance against the average of the rest of its group. None before its first pick.
    score: Estimate | None = None


@dataclass(frozen=True)
class Ranking:
    """Contestants that picks link are in one group, the best first."""

    groups: list[list[Standing]]
    unpicked: list[Standing]
    pick_count: int
    verdict: list[str]
    # How many more picks there are, which do not count yet.
    waiting_count: int = 0


def rank(picks: Sequence[Pick], replies: Sequence[Reply], presets: Mapping[str, Preset]) -> Ranking:
    """`presets` are the owner's present ones, by which contestants are named."""
    picks = [pick for pick in picks if pick.winners]
    contestants = {each.key: each for pick in picks for each in pick.contestants}
    replies_of: defaultdict[str, list[Reply]] = defaultdict(list)
    for reply in replies:
        key = reply.contestant.key
        contestants[key] = reply.contestant
        replies_of[key].append(reply)
    matches = matches_of(picks, {key: player for player, key in enumerate(contestants)})
    labels = _labels(list(contestants.values()), presets)
    standings = [
        Standing(*labels[player], *_metrics(replies_of[key]), *_record(player, matches))
        for player, key in enumerate(contestants)
    ]

    strengths = fit(len(standings), matches)
    groups = connected_groups(matches)
    verdict = []
    for group in groups:
        group.sort(key=lambda player: -strengths.strengths[player])
        for player in group:
            rivals = [other for other in group if other != player]
            standings[player].score = strengths.win_chance(player, rivals)
        verdict.append(_lead_in_words(group, standings, strengths))
    if len(groups) > 1:
        verdict = [
            f"There are {len(groups)} groups that have never met, so each is ranked by itself.",
            *(f"Group {number}: {words}" for number, words in enumerate(verdict, 1)),
        ]
    verdict += [
        f"{each.name} has won all of its {each.won} picks, so they set no upper limit on its score."
        for each in standings
        if each.won >= MIN_UNBEATEN_WINS and not each.tied and not each.lost
    ]
    return Ranking(
        [[standings[player] for player in group] for group in groups],
        [standing for standing in standings if standing.score is None],
        len(matches),
        verdict,
    )


def _labels(
    contestants: Sequence[Contestant], presets: Mapping[str, Preset]
) -> list[tuple[str, str, str]]:
    """Returns each contestant's preset, model and name."""
    models = [model_label(each, contestants) for each in contestants]
    preset_labels = [preset_label(each, contestants, presets) for each in contestants]
    labels = []
    for preset, model in zip(preset_labels, models, strict=True):
        if len(set(models)) == 1:
            name = preset
        elif len(set(preset_labels)) == 1:
            name = model
        else:
            name = f"{preset} on {model}"
        labels.append((preset, model, name))
    return labels


def _metrics(replies: Sequence[Reply]) -> tuple[float | None, float | None, float | None]:
    """Returns the mean repetition, length and variety."""
    if not replies:
        return None, None, None
    differences = [difference for reply in replies for difference in reply.differences]
    return (
        fmean(reply.repetition for reply in replies),
        fmean(reply.words for reply in replies),
        fmean(differences) if differences else None,
    )


def _record(player: int, matches: Sequence[Match]) -> tuple[int, int, int]:
    """Returns how many matches a player has won, tied and lost."""
    own = [match for match in matches if player in match.players]
    won = sum(match.winners == (player,) for match in own)
    lost = sum(player not in match.winners for match in own)
    return won, len(own) - won - lost, lost


def _lead_in_words(group: Sequence[int], standings: Sequence[Standing], strengths: Fit) -> str:
    leader, *others = group
    name = standings[leader].name
    close = [other for other in others if not strengths.is_ahead(leader, other)]
    if not close:
        behind = standings[others[0]].name if len(others) == 1 else "all the others"
        return f"{name} is clearly ahead of {behind}."
    *first, last = [name, *(standings[other].name for other in close)]
    return f"{', '.join(first)} and {last} cannot be told apart yet."
