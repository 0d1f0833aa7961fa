"""Runs any decoder-only model through transformers' own forward pass."""

import copy
import inspect
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from transformers import DynamicCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from .device import input_device
from .runner import Feed, Floats

# What a forward pass calls its cache: transformers' name, remote code's, and RWKV's.
CACHE_ARGUMENTS = ("cache", "past_key_values", "state")


@dataclass
class TorchCache:
    state: Any = None
    tokens: list[int] = field(default_factory=list)
    # Past this length the model changes its position encoding, for the earlier tokens too.
    rope_switch: int | None = None
    can_resume: bool = True

    @property
    def nbytes(self) -> int:
        return _tensor_bytes(self.state)

    def can_rewind_to(self, length: int) -> bool:
        if not self.can_resume:
            return False
        if length == len(self.tokens):
            return True
        if self.rope_switch and length <= self.rope_switch < len(self.tokens):
            return False
        # Recurrent layers claim `is_croppable` too, but cropping them shifts the logits.
        return type(self.state) is DynamicCache and all(
            type(layer) is DynamicLayer for layer in self.state.layers
        )

    def rewind_to(self, length: int) -> None:
        if length < len(self.tokens):
            self.state.crop(length - len(self.tokens))
        del self.tokens[length:]

    def copy(self, length: int) -> Self:
        twin = copy.deepcopy(self)
        twin.rewind_to(length)
        return twin


class TorchRunner:
    def __init__(self, model: PreTrainedModel) -> None:
        self.model: Any = model
        # If False, every prompt is evaluated whole, in one pass. See resume_check.py.
        self.can_resume = True
        self._config = model.config.get_text_config(decoder=True)
        self._accepted = set(inspect.signature(model.forward).parameters)
        self._cache_argument = next((a for a in CACHE_ARGUMENTS if a in self._accepted), None)
        rope = getattr(self._config, "rope_parameters", None) or {}
        is_longrope = rope.get("rope_type") == "longrope"
        self._rope_switch = rope["original_max_position_embeddings"] if is_longrope else None

    def new_cache(self) -> TorchCache:
        return TorchCache(rope_switch=self._rope_switch, can_resume=self.can_resume)

    @torch.inference_mode()
    def run(self, feeds: list[Feed]) -> list[Floats]:
        return [as_array(self.forward(feed)) for feed in feeds]

    def forward(self, feed: Feed) -> torch.Tensor:
        cache = feed.cache
        assert isinstance(cache, TorchCache)
        start = len(cache.tokens)
        cache.tokens += feed.tokens
        end = len(cache.tokens)
        if not feed.logit_rows and not self.can_resume:
            return torch.empty(0, 0)
        if cache.state is None or (self._rope_switch and start <= self._rope_switch < end):
            start, cache.state = 0, self._empty_state()

        device = input_device(self.model)
        optional = {
            "attention_mask": torch.ones(1, end, dtype=torch.long, device=device),
            "position_ids": torch.arange(end, device=device)[None],
            "logits_to_keep": max(feed.logit_rows, 1),
            self._cache_argument: cache.state,
        }
        # As in `generate`, the model gets all tokens and cuts out what its architecture needs.
        inputs = self.model.prepare_inputs_for_generation(
            torch.tensor([cache.tokens], device=device),
            next_sequence_length=end - start,
            is_first_iteration=start == 0,
            use_cache=True,
            **{name: value for name, value in optional.items() if name in self._accepted},
        )
        output = self.model(**inputs)
        cache.state = output.get(self._cache_argument)
        logits: torch.Tensor = output.logits[0]
        return logits[len(logits) - feed.logit_rows :]

    def _empty_state(self) -> DynamicCache | None:
        """None leaves it to the model to make a cache of its own kind."""
        if self._cache_argument != "cache" or not self.model._supports_default_dynamic_cache():
            return None
        state = DynamicCache(config=self._config)
        # A sliding layer forgets what leaves its window, and then cannot be rewound. A full one
        # gives the same logits, because the attention mask applies the window.
        state.layers = [
            DynamicLayer() if type(layer) is DynamicSlidingWindowLayer else layer
            for layer in state.layers
        ]
        return state


def as_array(logits: torch.Tensor) -> Floats:
    return logits.to("cpu", torch.float32).numpy()


def _tensor_bytes(value: object) -> int:
    if isinstance(value, torch.Tensor):
        return value.untyped_storage().nbytes()
    if isinstance(value, dict):
        return _tensor_bytes(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_tensor_bytes, value))
    is_cache_part = "Cache" in type(value).__name__ or "Layer" in type(value).__name__
    return _tensor_bytes(vars(value)) if is_cache_part else 0
