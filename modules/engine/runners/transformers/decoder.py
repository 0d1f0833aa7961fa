"""Runs any decoder-only model through transformers' own forward pass."""

import inspect
from typing import Any, cast

import torch
import transformers
from transformers import BatchFeature, DynamicCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ...device import input_device
from ..base import Contents, Floats, ImageInputs, SavedContents, StepInput
from . import saved_cache
from .kv_cache import TransformersCache
from .padded_batch import PaddedBatch

# The names of the cache argument of `forward`: in transformers, in remote code, and in RWKV.
CACHE_ARGUMENTS = ("cache", "past_key_values", "state")
# A longer input runs alone, because every other in the batch would be padded to its length.
MAX_BATCHED_TOKENS = 16


class TransformersRunner:
    """Runs short inputs as one padded batch where the model allows it, and the others in turn."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model: Any = model
        # The loader sets these from capabilities.py.
        self.can_resume = True
        self.can_batch = False
        self.needs_snapshots = False
        self._config = model.config.get_text_config(decoder=True)
        self._forward_parameters = set(inspect.signature(model.forward).parameters)
        cache_arguments = [name for name in CACHE_ARGUMENTS if name in self._forward_parameters]
        self._cache_argument = cache_arguments[0] if cache_arguments else None
        rope = getattr(self._config, "rope_parameters", None) or {}
        is_longrope = rope.get("rope_type") == "longrope"
        self._rope_switch = rope["original_max_position_embeddings"] if is_longrope else None
        is_on_one_device = len({parameter.device for parameter in model.parameters()}) == 1
        can_save = is_on_one_device and not is_longrope and self._empty_state() is not None
        self.cache_format = f"transformers {transformers.__version__}" if can_save else None

    def new_cache(self) -> TransformersCache:
        return TransformersCache(rope_switch=self._rope_switch, can_resume=self.can_resume)

    def contents_of(self, cache: TransformersCache) -> Contents:
        return saved_cache.contents_of(cache)

    @torch.inference_mode()
    def restore_cache(self, tokens: list[int], saved: SavedContents) -> TransformersCache:
        state = self._empty_state()
        saved_cache.restore(state, len(tokens), saved[len(tokens)], input_device(self.model))
        return TransformersCache(state, list(tokens))

    def cache_bytes(self, length: int) -> int:
        return 0

    @torch.inference_mode()
    def run(self, batch: list[StepInput]) -> list[Floats]:
        batchable = [index for index, item in enumerate(batch) if self._is_batchable(item)]
        logits: dict[int, Floats] = {}
        if len(batchable) > 1:
            results = self._forward_batch([batch[index] for index in batchable])
            logits = dict(zip(batchable, results, strict=True))
        for index, item in enumerate(batch):
            if index not in logits:
                logits[index] = as_array(self.forward(item))
        return [logits[index] for index in range(len(batch))]

    def _is_batchable(self, item: StepInput) -> bool:
        is_short = 0 < item.logit_rows <= len(item.tokens) <= MAX_BATCHED_TOKENS
        # LongRoPE would give every sequence the position encoding of the longest in the batch.
        is_plain = self._rope_switch is None and item.cache.can_rollback(len(item.tokens))
        return self.can_batch and is_short and is_plain and not item.image_inputs

    def _forward_batch(self, batch: list[StepInput]) -> list[Floats]:
        """Runs several sequences in one forward pass, and returns the logits of each."""
        caches = [cast(TransformersCache, item.cache) for item in batch]
        for item in batch:
            item.cache.tokens += item.tokens
        padded = PaddedBatch(
            [cache.state for cache in caches],
            [item.tokens for item in batch],
            [len(cache.tokens) for cache in caches],
        )
        inputs = padded.inputs(input_device(self.model))
        inputs = {name: value for name, value in inputs.items() if name in self._forward_parameters}
        logits = as_array(self.model(**inputs, cache=padded.cache, use_cache=True).logits)
        return [logits[row, -item.logit_rows :] for row, item in enumerate(batch)]

    def forward(self, item: StepInput) -> torch.Tensor:
        """Runs one sequence, and returns the rows of logits that it asks for."""
        cache = item.cache
        assert isinstance(cache, TransformersCache)
        start = len(cache.tokens)
        cache.tokens += item.tokens
        end = len(cache.tokens)
        images_end = item.image_inputs.end if item.image_inputs else 0
        # Everything up to the last image must be prefilled in one pass, as must a whole prompt if
        # the model cannot resume. Until then, chunks are only collected in `cache.tokens`.
        if start < images_end:
            cache.state = None
        if not item.logit_rows and (not self.can_resume or end < images_end):
            return torch.empty(0, 0)
        if cache.state is None or cache.rope_switches_between(start, end):
            start = 0
            cache.state = self._empty_state()

        device = input_device(self.model)
        ids = torch.tensor([cache.tokens], device=device)
        optional = {
            "attention_mask": torch.ones_like(ids),
            "position_ids": torch.arange(end, device=device)[None] + cache.position_shift,
            "logits_to_keep": max(item.logit_rows, 1),
            self._cache_argument: cache.state,
        }
        arguments = {
            name: value for name, value in optional.items() if name in self._forward_parameters
        }
        if item.image_inputs and start == 0:
            arguments |= self._image_arguments(item.image_inputs, ids, cache)
        # As in `generate`, the model gets all the tokens and slices out those that it needs.
        inputs = self.model.prepare_inputs_for_generation(
            ids,
            next_sequence_length=end - start,
            is_first_iteration=start == 0,
            use_cache=True,
            **arguments,
        )
        output = self.model(**inputs)
        cache.state = output.get(self._cache_argument)
        logits: torch.Tensor = output.logits[0]
        return logits[len(logits) - item.logit_rows :]

    def _image_arguments(
        self, image_inputs: ImageInputs, ids: torch.Tensor, cache: TransformersCache
    ) -> dict[str, Any]:
        """Returns the model's arguments for a prefill with images, and sets the position shift."""
        tensors = BatchFeature(image_inputs.inputs(ids.shape[1])).to(ids.device, self.model.dtype)
        arguments = {**tensors, "attention_mask": torch.ones_like(ids)}
        positions = self.model._prepare_position_ids_for_generation(ids, dict(arguments))
        # Where positions have several axes, the last three are time, height and width.
        cache.position_shift = int(positions[-3:].max()) + 1 - ids.shape[1]
        return {**arguments, "position_ids": positions}

    def _empty_state(self) -> DynamicCache | None:
        """Returns an empty cache, or None to let the model make one of its own kind."""
        if self._cache_argument != "cache" or not self.model._supports_default_dynamic_cache():
            return None
        state = DynamicCache(config=self._config)
        # A sliding-window layer drops what leaves its window, and then cannot be trimmed. A full
        # layer gives the same logits, because the attention mask applies the window.
        state.layers = [
            DynamicLayer() if type(layer) is DynamicSlidingWindowLayer else layer
            for layer in state.layers
        ]
        return state


def as_array(logits: torch.Tensor) -> Floats:
    """Returns logits as a NumPy array of fp32."""
    return logits.to("cpu", torch.float32).numpy()
