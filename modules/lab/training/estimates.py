"""Estimates the memory and the time that training takes. It is pure arithmetic.

`python -m benchmarks.training` compares both with the truth.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ...engine.training.messages import Batch, ModelFacts
from ...library.files import MEGABYTE
from ...library.models.fit_estimate import CUDA_BYTES
from ...library.models.speed_estimate import MachineProfile
from .dataset import Dataset
from .schedule import Schedule

# The worker's own memory, with torch, transformers and peft imported.
RUNTIME_BYTES = 600 * MEGABYTE
FOUR_BIT_BYTES = 0.57
# In fp32: a weight of the adapter, its gradient, Adam's two moments, and a copy while saving.
ADAPTER_WEIGHT_BYTES = 20
# In fp32: a logit, its logarithm and two gradients.
LOGIT_BYTES = 16
# An allocator cannot reuse all that is freed, since batches differ in shape.
FRAGMENTATION = 1.5
# The share of the measured rate of multiplication that training reaches, by device.
EFFICIENCY = {"cpu": 0.6, "cuda": 0.4, "mps": 0.35}
FOUR_BIT_SLOWDOWN = 1.4
# Python's time for one layer's forward pass. A small batch on a GPU waits for nothing else.
LAYER_SECONDS = 0.001
START_SECONDS = 15
LOAD_BYTES_PER_SECOND = 10**9


@dataclass(frozen=True)
class Strategy:
    """How a model is held in memory while it is trained."""

    dtype: str
    is_4_bit: bool = False
    recomputes: bool = False

    @property
    def value_bytes(self) -> int:
        return 4 if self.dtype == "float32" else 2


class BatchSize(NamedTuple):
    """A batch's tokens with their padding, those that are learnt, and its longest sequence."""

    tokens: int
    learnt: int
    length: int

    def within(self, max_length: int) -> "BatchSize":
        return BatchSize(*(min(size, max_length) for size in self))


def batch_size(dataset: Dataset, batch: Batch) -> BatchSize:
    sequences = [dataset.sequences[index] for index in batch]
    length = max(len(sequence.tokens) for sequence in sequences)
    learnt = sum(int(sequence.is_learnt.sum()) for sequence in sequences)
    return BatchSize(length * len(batch), learnt, length)


def largest_batch(dataset: Dataset, schedule: Schedule) -> BatchSize:
    batches = [*schedule.validation, *(batch for step in schedule.steps for batch in step)]
    sizes = [batch_size(dataset, batch) for batch in batches]
    return BatchSize(*(max(column) for column in zip(*sizes, strict=True)))


def weight_bytes(facts: ModelFacts, strategy: Strategy) -> int:
    quantised = facts.linear_parameters if strategy.is_4_bit or facts.is_stored_in_4_bits else 0
    return int(quantised * FOUR_BIT_BYTES + (facts.parameters - quantised) * strategy.value_bytes)


def memory_bytes(facts: ModelFacts, strategy: Strategy, rank: int, batch: BatchSize) -> int:
    """Returns the peak on the device that trains."""
    device = facts.info.device_config.device
    # Only on CUDA does the adapter compute in half precision. Elsewhere it keeps inputs in fp32.
    value_bytes = strategy.value_bytes if device == "cuda" else 4
    layer = batch.tokens * facts.activations / facts.layers * value_bytes
    if device == "mps":  # its attention keeps every score for the backward pass
        layer += 2 * facts.heads * batch.tokens * batch.length * value_bytes
    activations = facts.layers * layer
    if strategy.recomputes:
        layer_inputs = facts.layers * batch.tokens * facts.width * strategy.value_bytes
        activations = layer_inputs + 2 * layer
    logits = batch.learnt * facts.vocabulary_size * LOGIT_BYTES
    adapter = rank * facts.adapted_features * ADAPTER_WEIGHT_BYTES
    runtime = CUDA_BYTES if device == "cuda" else RUNTIME_BYTES
    fixed = runtime + weight_bytes(facts, strategy) + adapter
    return int(fixed + FRAGMENTATION * activations + logits)


def seconds(
    facts: ModelFacts,
    strategy: Strategy,
    dataset: Dataset,
    schedule: Schedule,
    profile: MachineProfile | None,
) -> float | None:
    """Returns the time from the start to the comparison's end, if the device has been measured."""
    device = facts.info.device_config.device
    rates = profile if device == "cpu" else profile and profile.gpu
    if not rates:
        return None
    rate = rates.multiply_adds * EFFICIENCY[device]
    if strategy.is_4_bit or facts.is_stored_in_4_bits:
        rate /= FOUR_BIT_SLOWDOWN
    python_seconds = facts.layers * LAYER_SECONDS

    def forward_seconds(batch: Batch) -> float:
        size = batch_size(dataset, batch)
        attention = facts.layers * facts.width * size.length
        layers = size.tokens * (facts.active_parameters + attention)
        head = size.learnt * facts.width * facts.vocabulary_size
        return (layers + head) / rate + python_seconds

    # The model's own weights need no gradients, so the backward pass costs as much as the forward.
    passes = 3 if strategy.recomputes else 2
    training = passes * sum(forward_seconds(batch) for step in schedule.steps for batch in step)
    validating = len(schedule.validation_steps) * sum(map(forward_seconds, schedule.validation))
    weights = weight_bytes(facts, strategy)
    generated_tokens = 2 * sum(probe.max_tokens for probe in dataset.probes)
    comparing = generated_tokens * (weights / rates.bandwidth + python_seconds)
    return START_SECONDS + weights / LOAD_BYTES_PER_SECOND + training + validating + comparing
