"""The plain data that describes a training run, and the messages to and from its worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...types import DeviceConfig, ModelInfo
from ..worker.messages import Load

# The indexes of the sequences that go through the model together.
Batch = list[int]


class TokenSequence(NamedTuple):
    """Tokens that the model reads, each marked with whether there is a loss on it."""

    tokens: NDArray[np.int32]
    is_learnt: NDArray[np.bool_]


@dataclass(frozen=True)
class ModelFacts:
    """What a plan needs to know of a model. All of it is found without loading the weights."""

    info: ModelInfo
    parameters: int
    # Those that bitsandbytes would quantise, and those that one token is multiplied by.
    linear_parameters: int
    active_parameters: int
    width: int
    layers: int
    heads: int
    vocabulary_size: int
    # The inputs and outputs of all adapted layers. An adapter has this many weights for each rank.
    adapted_features: int
    # The values that one token leaves in all layers for the backward pass.
    activations: int
    is_stored_in_4_bits: bool = False
    can_use_4_bits: bool = False
    can_recompute: bool = True


@dataclass(frozen=True)
class Probe:
    """A prompt that the model answers after training, with the adapter off and on."""

    question: str
    expected: str
    prompt: list[int]
    max_tokens: int
    stops: tuple[str, ...] = ()
    # Whether training never sees it.
    is_held_back: bool = False


@dataclass(frozen=True)
class Comparison:
    """A probe's two answers."""

    question: str
    expected: str
    before: str
    after: str
    is_held_back: bool = False


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a run's result, besides its sequences. It is stored with the run."""

    model: str
    device_config: DeviceConfig
    is_4_bit: bool
    # Whether activations are computed again in the backward pass: gradient checkpointing.
    recomputes: bool
    rank: int
    learning_rate: float
    # Each step of the optimiser sums the gradients of its batches.
    steps: list[list[Batch]]
    validation: list[Batch]
    # The steps after which the validation loss is measured. 0 is before the first.
    validation_steps: list[int]
    probes: list[Probe]
    needed_bytes: int
    # Tells the command that started the run from any other.
    fingerprint: str = ""


@dataclass(frozen=True)
class Loss:
    """The mean loss for each learnt token: in one step, and on the held-back share after it."""

    step: int
    training: float | None
    validation: float | None = None


@dataclass(frozen=True, kw_only=True)
class Train(Load):
    """The first message. The worker goes on from the run's last checkpoint, if it has one."""

    folder: Path
    checkpoint_seconds: float


@dataclass(frozen=True)
class Stop:
    """Asks the worker to save and end after the step that it is in."""


@dataclass(frozen=True)
class Stepped:
    """Reports new losses. It also comes before the first step, and may then hold none."""

    losses: list[Loss]


@dataclass(frozen=True)
class Saved:
    """A checkpoint holds all that has been reported."""


@dataclass(frozen=True)
class Ended:
    """The adapter is in the run's folder."""

    is_complete: bool
    comparisons: list[Comparison]
