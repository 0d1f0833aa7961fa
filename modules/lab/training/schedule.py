"""The defaults that depend on the data and the model, and the order in which sequences are read."""

import math
import random
from dataclasses import dataclass

from ...engine.training.messages import Batch
from .dataset import Dataset

# The epochs are this over the square root of the examples: 12 for 24, 6 for 100, 1 from 1,600.
EPOCHS_FOR_ONE_EXAMPLE = 60
MAX_DEFAULT_EPOCHS = 30
# This many learnt tokens count as an example, so that a few long chats are a large set.
TOKENS_IN_AN_EXAMPLE = 200
MAX_STEP_SEQUENCES = 16
# The usual rate for LoRA at this width. The best rate falls as a model gets wider.
LEARNING_RATE_AT_WIDTH = (2e-4, 4096)
MAX_DEFAULT_LEARNING_RATE = 1e-3
# A sequence starts a new batch if it is shorter than this share of the batch's longest.
MIN_FILLED_SHARE = 0.6
VALIDATIONS = 8


@dataclass(frozen=True)
class Schedule:
    """The batches of every step, and when the held-back ones validate."""

    epochs: int
    steps: list[list[Batch]]
    validation: list[Batch]
    validation_steps: list[int]


def default_epochs(dataset: Dataset) -> int:
    examples = max(len(dataset.sequences), dataset.learnt_tokens / TOKENS_IN_AN_EXAMPLE)
    epochs = round(EPOCHS_FOR_ONE_EXAMPLE / math.sqrt(examples))
    return min(max(epochs, 1), MAX_DEFAULT_EPOCHS)


def default_learning_rate(width: int) -> float:
    rate, usual_width = LEARNING_RATE_AT_WIDTH
    return min(round(rate * usual_width / width, 5), MAX_DEFAULT_LEARNING_RATE)


def build_schedule(dataset: Dataset, epochs: int, batch_tokens: int) -> Schedule:
    """A small set's held-back sequences join for the last third of the epochs."""
    lengths = [len(sequence.tokens) for sequence in dataset.sequences]
    held_back = dataset.held_back
    trained = sorted(set(range(len(lengths))) - set(held_back))
    # A small set gets small steps, so that there are about a hundred of them in any case.
    step_size = min(round(0.7 * math.sqrt(len(trained))), MAX_STEP_SEQUENCES)
    joining_epoch = epochs - max(epochs // 3, 1) if dataset.learns_held_back else epochs

    shuffler = random.Random(0)
    order: list[int] = []
    unseen_until = None
    for epoch in range(epochs):
        indexes = trained + held_back if epoch > joining_epoch else trained
        order += shuffler.sample(indexes, len(indexes))
        if epoch == joining_epoch and held_back:
            unseen_until = len(order) // step_size
            order += held_back
    steps = [
        _batches(order[start : start + step_size], lengths, batch_tokens)
        for start in range(0, len(order), step_size)
    ]

    last = len(steps) if unseen_until is None else unseen_until
    validation_steps = sorted({last * number // VALIDATIONS for number in range(VALIDATIONS + 1)})
    validation = _batches(held_back, lengths, batch_tokens)
    return Schedule(epochs, steps, validation, validation_steps if held_back else [])


def _batches(indexes: list[int], lengths: list[int], batch_tokens: int) -> list[Batch]:
    """Groups sequences of about one length, the longest of each batch first."""
    batches: list[Batch] = []
    for index in sorted(indexes, key=lambda index: -lengths[index]):
        batch = batches[-1] if batches else []
        longest = lengths[batch[0]] if batch else math.inf
        has_room = (len(batch) + 1) * longest <= batch_tokens
        if has_room and lengths[index] >= MIN_FILLED_SHARE * longest:
            batch.append(index)
        else:
            batches.append([index])
    return batches
