"""Chooses the next two replies to pick from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from .bradley_terry import Match, fit
from .records import Pick, Reply, digest


@dataclass(frozen=True)
class Pair:
    """Two contestants' replies to one task, with one seed."""

    # It is also the id of the pair's pick. It tells nothing about the contestants.
    id: str
    sides: tuple[Reply, Reply]

    @classmethod
    def of(cls, set_id: str, one: Reply, other: Reply) -> "Pair":
        """The sides are shuffled by a hash, so that a reload or another tab shows them alike."""
        key = digest(sorted([one.key, other.key]))
        left, right = sorted([one, other], key=lambda reply: digest(key, reply.key))
        return cls(f"{set_id}/{one.task_key}/{key}", (left, right))

    def pick(self, winners: tuple[int, ...]) -> Pick:
        return Pick(
            contestants=tuple(reply.contestant for reply in self.sides),
            winners=winners,
            task_key=self.sides[0].task_key,
            reply_keys=tuple(reply.key for reply in self.sides),
        )


def matches_of(picks: Iterable[Pick], numbers: Mapping[str, int]) -> list[Match]:
    """Returns the picks that were not skipped. `numbers` has a player for each contestant's key."""
    matches = []
    for pick in picks:
        players = tuple(numbers[contestant.key] for contestant in pick.contestants)
        if pick.winners:
            matches.append(Match(players, tuple(players[side] for side in pick.winners)))
    return matches


class Pairs:
    """The pairs among some replies of one prompt set."""

    def __init__(self, set_id: str, replies: Iterable[Reply]) -> None:
        self._set_id = set_id
        # By contestant, and then by task and seed.
        self._replies: defaultdict[str, dict[tuple[str, int], Reply]] = defaultdict(dict)
        for reply in replies:
            self._replies[reply.contestant.key][reply.task_key, reply.seed] = reply

    def find(self, pair_id: str) -> Pair | None:
        for one, other in combinations(self._replies, 2):
            for pair in self._between(one, other):
                if pair.id == pair_id:
                    return pair
        return None

    def next(self, picks: Mapping[str, Pick]) -> Pair | None:
        """Returns an unpicked pair of the contestants whose next pick would tell the most."""
        picked = [contestant.key for pick in picks.values() for contestant in pick.contestants]
        numbers = {key: number for number, key in enumerate({*self._replies, *picked})}
        strengths = fit(len(numbers), matches_of(picks.values(), numbers))

        def priority(keys: tuple[str, str]) -> tuple[float, str]:
            information = strengths.information(numbers[keys[0]], numbers[keys[1]])
            # Equals are taken in an order that the user cannot foresee.
            return round(information, 6), digest(keys, len(picks))

        for keys in sorted(combinations(sorted(self._replies), 2), key=priority, reverse=True):
            unpicked = [pair for pair in self._between(*keys) if pair.id not in picks]
            if unpicked:
                return _least_seen(unpicked, list(picks.values()), set(keys))
        return None

    def _between(self, one: str, other: str) -> Iterator[Pair]:
        for place, reply in self._replies[one].items():
            rival = self._replies[other].get(place)
            if rival and rival.text.strip() != reply.text.strip():
                yield Pair.of(self._set_id, reply, rival)


def _least_seen(pairs: Sequence[Pair], picks: Sequence[Pick], contestants: set[str]) -> Pair:
    """Spreads picks over the prompts, and avoids replies that the user would recognise."""
    tasks_of_these = Counter(
        pick.task_key for pick in picks if {each.key for each in pick.contestants} == contestants
    )
    replies = Counter(key for pick in picks for key in pick.reply_keys)
    tasks = Counter(pick.task_key for pick in picks)

    def times_seen(pair: Pair) -> tuple[int, int, int, str]:
        left, right = pair.sides
        task = left.task_key
        return tasks_of_these[task], replies[left.key] + replies[right.key], tasks[task], pair.id

    return min(pairs, key=times_seen)
