"""Encoded examples as a data set: what is held back, what is previewed, and what is asked after."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...callbacks import OnProgress, Progress
from ...chat.prompt.modes import ChatFormat
from ...engine.tokenizer import Tokenizer
from ...engine.training.messages import Probe, TokenSequence
from ...types import ModelInfo
from .encoding import Encoded, Encoder
from .examples import Example, counted

VALIDATION_SHARE = 0.1
MAX_VALIDATION_EXAMPLES = 50
# With fewer examples than this, none is held back.
MIN_EXAMPLES_TO_VALIDATE = 10
# With fewer than this, each may be the only one of its kind, so all are learnt in the end.
MIN_EXAMPLES_TO_SPARE = 100
EXAMPLES_IN_A_REPORT = 50
SAMPLES = 3
PROBES = 4
MAX_PROBE_TOKENS = 128
TEXT_PROBE_TOKENS = 40


class Span(NamedTuple):
    """A run of a sequence's text, which is either learnt or only read."""

    text: str
    is_learnt: bool


@dataclass(frozen=True)
class DatasetRequest:
    """Examples to encode, each with the mode and template that a chat would use for it."""

    examples: list[tuple[Example, ChatFormat]]
    max_length: int


@dataclass(frozen=True)
class Dataset:
    """The sequences to train on, with what is shown of them."""

    sequences: list[TokenSequence]
    # The indexes of the sequences that validate.
    held_back: list[int]
    # Whether those join the training towards its end.
    learns_held_back: bool
    samples: list[list[Span]]
    probes: list[Probe]
    notes: tuple[str, ...] = ()

    @property
    def tokens(self) -> int:
        return sum(len(sequence.tokens) for sequence in self.sequences)

    @property
    def learnt_tokens(self) -> int:
        return sum(int(sequence.is_learnt.sum()) for sequence in self.sequences)


def build_dataset(
    request: DatasetRequest, tokenizer: Tokenizer, info: ModelInfo, on_progress: OnProgress
) -> Dataset:
    encoder = Encoder(tokenizer, info, request.max_length)
    examples = []
    for index, (example, chat_format) in enumerate(request.examples):
        if index % EXAMPLES_IN_A_REPORT == 0:
            on_progress(Progress("Encoding the examples", index / len(request.examples)))
        examples.append(encoder.encode(example, chat_format))

    limit = f"{request.max_length:,} tokens"
    notes = []
    if encoder.split_chats:
        chats = counted(len(encoder.split_chats), "conversation")
        notes.append(f"Split between turns, to fit {limit}: {chats}. Every reply is still learnt.")
    if encoder.split_messages:
        origins = encoder.split_messages
        others = f" and {len(origins) - 1:,} more" if origins[1:] else ""
        notes.append(
            f"{origins[0]}{others}: a reply and its question take more than {limit}. The reply is "
            "learnt without the start of its prompt, unless you raise the maximum length."
        )
    return _arrange(examples, tokenizer, tuple(notes))


def _arrange(
    examples: list[list[Encoded]], tokenizer: Tokenizer, notes: tuple[str, ...]
) -> Dataset:
    """`examples` holds the sequences of each example, which are held back together if possible."""
    encoded = [each for example in examples for each in example]
    sequences = [each.sequence for each in encoded]
    sizes = list(map(len, examples))
    if len(examples) < MIN_EXAMPLES_TO_VALIDATE:
        sizes = [1] * len(encoded)
    groups = [range(start, end) for start, end in pairwise(np.cumsum([0, *sizes]))]
    is_small = len(groups) < MIN_EXAMPLES_TO_SPARE
    held_back = [index for group in _held_back(groups, sequences) for index in group]
    trained = sorted(set(range(len(encoded))) - set(held_back))

    unseen = [] if is_small else _spread(held_back, PROBES // 2)
    asked = [*_spread(trained, PROBES - len(unseen)), *unseen]
    probes = [_probe(encoded[index], tokenizer, index in unseen) for index in asked]
    samples = [spans_of(sequences[index], tokenizer) for index in _spread(trained, SAMPLES)]
    return Dataset(sequences, held_back, is_small, samples, probes, notes)


def spans_of(sequence: TokenSequence, tokenizer: Tokenizer) -> list[Span]:
    return [
        Span(tokenizer.decode(sequence.tokens[run].tolist()), bool(sequence.is_learnt[run.start]))
        for run in _runs(sequence)
    ]


def _runs(sequence: TokenSequence) -> list[slice]:
    """Splits a sequence wherever learnt tokens begin or end. The first run is never learnt."""
    changes = np.flatnonzero(np.diff(sequence.is_learnt)) + 1
    return [slice(start, end) for start, end in pairwise([0, *changes, len(sequence.tokens)])]


def _spread(indexes: list[int], count: int) -> list[int]:
    count = min(count, len(indexes))
    return [indexes[len(indexes) * place // count] for place in range(count)]


def _held_back(groups: list[range], sequences: list[TokenSequence]) -> list[range]:
    if len(groups) < MIN_EXAMPLES_TO_VALIDATE:
        return []
    count = min(round(VALIDATION_SHARE * len(groups)), MAX_VALIDATION_EXAMPLES)
    shuffled = random.Random(0).sample(groups, len(groups))
    if len(groups) >= MIN_EXAMPLES_TO_SPARE:
        return shuffled[:count]

    # A small set gives up the examples whose words the remaining ones repeat most.
    vocabularies: dict[range, set[int]] = {group: set() for group in shuffled}
    for group in shuffled:
        for tokens, is_learnt in sequences[group.start : group.stop]:
            vocabularies[group].update(tokens[is_learnt].tolist())
    occurrences = Counter(token for tokens in vocabularies.values() for token in tokens)

    def rarity(group: range) -> float:
        return float(np.mean([occurrences[token] ** -2 for token in vocabularies[group]]))

    chosen = []
    for _ in range(count):
        chosen.append(min(vocabularies, key=rarity))
        occurrences.subtract(vocabularies.pop(chosen[-1]))
    return chosen


def _probe(encoded: Encoded, tokenizer: Tokenizer, is_held_back: bool) -> Probe:
    """Asks for a sequence's first reply, or for the rest of a text whose start is given."""
    tokens = encoded.sequence.tokens.tolist()
    reply = _runs(encoded.sequence)[1]
    start = reply.start
    if not encoded.question:
        start += min(TEXT_PROBE_TOKENS, (reply.stop - start) // 2)
    expected = tokens[start : reply.stop]
    max_tokens = min(len(expected) + 16, MAX_PROBE_TOKENS)
    shown = [token for token in expected[:max_tokens] if token not in tokenizer.end_ids]
    ellipsis = "…" if len(expected) > max_tokens else ""
    return Probe(
        encoded.question or tokenizer.decode(tokens[max(start - TEXT_PROBE_TOKENS, 0) : start]),
        tokenizer.decode(shown).strip() + ellipsis,
        tokens[:start],
        max_tokens,
        encoded.stops,
        is_held_back,
    )
