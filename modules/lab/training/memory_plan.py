"""Chooses how training fits in memory, or says what would make it fit."""

from dataclasses import dataclass, replace

from ...engine.training.messages import ModelFacts
from ...engine.weights.quantisation import INSTALL
from ...errors import ModelTooLarge
from ...installer.computer import this_computer
from ...library.models.fit_estimate import FreeMemory
from ...memory import format_size, torch_gpu_maker
from ...types import LoadOptions
from .estimates import BatchSize, Strategy, memory_bytes, weight_bytes

SHORTER_LENGTHS = (2048, 1024, 512, 256)
# Gradient checkpointing takes half as long again, so it is left out where memory is plentiful.
PLENTIFUL_SHARE = 0.6


def room_on(device: str, free: FreeMemory) -> int:
    """Returns the bytes that training may fill. Weights that are offloaded cannot be trained."""
    return free.vram if device == "cuda" and free.vram is not None else free.ram


def weight_limit_on(device: str, options: LoadOptions) -> int | None:
    """Returns the bytes of weights that --gpu-memory allows on all GPUs together, if it applies."""
    limits = options.gpu_memory
    if device != "cuda" or not limits:
        return None
    maker = torch_gpu_maker()
    count = sum(gpu.maker == maker for gpu in this_computer().gpus) or len(limits)
    return limits[0] * count if len(limits) == 1 else sum(limits[:count])


@dataclass(frozen=True)
class MemoryPlanner:
    """Fits the training of one model into `room` bytes."""

    facts: ModelFacts
    options: LoadOptions
    rank: int
    room: int
    # The most that the weights may take of that room.
    weight_limit: int | None = None

    def needed(self, strategy: Strategy, batch: BatchSize) -> int:
        return memory_bytes(self.facts, strategy, self.rank, batch)

    @property
    def leanest(self) -> Strategy:
        dtype = self.facts.info.device_config.dtype
        return Strategy(dtype, self.facts.can_use_4_bits, self.facts.can_recompute)

    def strategy(self, batch: BatchSize) -> Strategy | None:
        """Returns the fastest strategy that fits. It quantises only if asked to, or if it must."""
        leanest = self.leanest
        recomputing = replace(leanest, is_4_bit=leanest.is_4_bit and self.options.load_in_4bit)
        fastest = replace(recomputing, recomputes=False)
        if self._fits(fastest, batch, PLENTIFUL_SHARE):
            return fastest
        fitting = [each for each in (recomputing, leanest) if self._fits(each, batch)]
        return fitting[0] if fitting else None

    def shorter_length(self, batch: BatchSize) -> int | None:
        """Returns the largest maximum length with which training fits, if there is one."""
        fitting = [each for each in SHORTER_LENGTHS if self._fits(self.leanest, batch.within(each))]
        return fitting[0] if fitting else None

    def refusal(self, model: str, batch: BatchSize) -> ModelTooLarge:
        leanest = self.leanest
        device = self.facts.info.device_config.device
        shortest = batch.within(SHORTER_LENGTHS[-1])
        length = self.shorter_length(batch)
        if length:
            remedy = f"It would fit with a maximum length of {length:,} tokens."
        elif device == "cuda" and self._fits(replace(leanest, is_4_bit=True), shortest):
            remedy = f"It would fit in 4 bits (QLoRA), which needs bitsandbytes. {INSTALL}"
        elif device == "cpu" and self._fits(replace(leanest, dtype="bfloat16"), shortest):
            remedy = (
                "It would fit with the precision bf16 in the model's settings, or with --dtype "
                "bfloat16. That is slow on most CPUs."
            )
        elif not self._is_within_limit(leanest):
            remedy = "Raise that limit, or choose a smaller model."
        else:
            remedy = "Close other programs, or choose a smaller model."
        place = "on the GPU" if device == "cuda" else "of RAM"
        if self.weight_limit is not None and not self._is_within_limit(leanest):
            place += f", but --gpu-memory allows only {format_size(self.weight_limit)} of weights"
        return ModelTooLarge(
            f"Training {model} needs about {format_size(self.needed(leanest, batch))}, of which "
            f"its weights take {format_size(weight_bytes(self.facts, leanest))}. There is room for "
            f"{format_size(self.room)} {place}. {remedy}"
        )

    def _fits(self, strategy: Strategy, batch: BatchSize, share: float = 1) -> bool:
        return self._is_within_limit(strategy) and self.needed(strategy, batch) <= share * self.room

    def _is_within_limit(self, strategy: Strategy) -> bool:
        return self.weight_limit is None or weight_bytes(self.facts, strategy) <= self.weight_limit
