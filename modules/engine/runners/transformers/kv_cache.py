"""The cache of a model that runs through transformers, with snapshots of its recurrent layers."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from transformers import DynamicCache
from transformers.cache_utils import DummyLayer, DynamicLayer, LinearAttentionLayer

from ..base import with_snapshot

# Recurrent layers claim `is_croppable` too, but cropping them shifts the logits. A dummy layer
# uses the keys and values of another.
CROPPABLE_LAYERS = (DynamicLayer, DummyLayer)


@dataclass
class TransformersCache:
    """Wraps the cache object that a transformers model returns, which is `state`."""

    state: Any = None
    tokens: list[int] = field(default_factory=list)
    # Past this length LongRoPE changes the position encoding, for the earlier tokens too.
    rope_switch: int | None = None
    can_resume: bool = True
    # In some models an image takes fewer positions than tokens, which shifts all later positions.
    position_shift: int = 0
    # By length: the recurrent layers by their number. They are never written to.
    snapshots: dict[int, dict[int, Any]] = field(default_factory=dict)

    def memory(self) -> dict[int, int]:
        snapshots = {id(layers): _tensor_bytes(layers) for layers in self.snapshots.values()}
        return {id(self): _tensor_bytes(self.state), **snapshots}

    def restorable_length(self, length: int) -> int:
        if length == len(self.tokens):
            return length if self.can_resume else 0
        if not self._has_only(*CROPPABLE_LAYERS):
            length = max((kept for kept in self.snapshots if kept <= length), default=0)
        return 0 if self.rope_switches_between(length, len(self.tokens)) else length

    @property
    def can_snapshot(self) -> bool:
        """Whether it has recurrent layers, and all its others can be cropped."""
        is_plain = self._has_only(*CROPPABLE_LAYERS)
        return not is_plain and self._has_only(*CROPPABLE_LAYERS, LinearAttentionLayer)

    @torch.inference_mode()
    def snapshot(self, is_provisional: bool = False) -> None:
        if not self.can_snapshot:
            return
        layers = enumerate(self.state.layers)
        recurrent = {n: layer for n, layer in layers if type(layer) is LinearAttentionLayer}
        snapshot = copy.deepcopy(recurrent)
        self.snapshots = with_snapshot(self.snapshots, len(self.tokens), snapshot, is_provisional)

    def can_rollback(self, count: int) -> bool:
        length = len(self.tokens)
        is_croppable = self._has_only(*CROPPABLE_LAYERS)
        return is_croppable and not self.rope_switches_between(length, length + count)

    def rope_switches_between(self, shorter: int, longer: int) -> bool:
        """Returns whether the position encoding changes between these two lengths."""
        return self.rope_switch is not None and shorter <= self.rope_switch < longer

    @torch.inference_mode()
    def trim(self, length: int) -> None:
        if length == 0:
            self.state = None
        elif length < len(self.tokens):
            for number, layer in enumerate(self.state.layers):
                if type(layer) in CROPPABLE_LAYERS:
                    layer.crop(length - len(self.tokens))
                else:
                    self.state.layers[number] = copy.deepcopy(self.snapshots[length][number])
        del self.tokens[length:]
        self.snapshots = {kept: each for kept, each in self.snapshots.items() if kept <= length}

    def copy(self, length: int) -> Self:
        clone = replace(self, state=copy.deepcopy(self.state), tokens=list(self.tokens))
        clone.trim(length)
        return clone

    def _has_only(self, *layer_types: type) -> bool:
        return (
            self.can_resume
            and type(self.state) is DynamicCache
            and all(type(layer) in layer_types for layer in self.state.layers)
        )


def _tensor_bytes(value: object) -> int:
    """Returns the total size of the tensors in a cache object of any kind."""
    if isinstance(value, torch.Tensor):
        return value.untyped_storage().nbytes()
    if isinstance(value, dict):
        return _tensor_bytes(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_tensor_bytes, value))
    is_cache_part = "Cache" in type(value).__name__ or "Layer" in type(value).__name__
    return _tensor_bytes(vars(value)) if is_cache_part else 0
