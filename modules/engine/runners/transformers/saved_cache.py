"""Turns a transformers cache of plain attention layers into blocks of bytes, and back."""

from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
from transformers.cache_utils import DynamicLayer

from ...weights.formats import Bytes
from ..base import Block, BlockReaders, Contents, page_ends
from .kv_cache import TransformersCache

PAGE = 64
# What safetensors' header adds for one tensor, at the most.
HEADER_BYTES = 128


def contents_of(cache: TransformersCache) -> Contents:
    length = len(cache.tokens)
    if not cache.can_rollback(0) or cache.state.get_seq_length() != length:
        return {}
    tensors = {}
    for number, layer in _attention_layers(cache.state).items():
        tensors[f"keys {number}"] = layer.keys
        tensors[f"values {number}"] = layer.values
    blocks = {}
    for number, end in enumerate(page_ends(length, PAGE)):
        page = {name: tensor[:, :, number * PAGE : end] for name, tensor in tensors.items()}
        size = sum(tensor.nbytes + HEADER_BYTES for tensor in page.values())
        blocks[str(number)] = Block(end, size, partial(_as_bytes, page))
    return {length: blocks}


def restore(state: Any, length: int, readers: BlockReaders, device: torch.device) -> None:
    """Fills an empty DynamicCache."""
    count = len(page_ends(length, PAGE))
    pages = [safetensors.torch.load(readers[str(number)]().tobytes()) for number in range(count)]

    def joined(name: str) -> torch.Tensor:
        return torch.cat([page.pop(name) for page in pages], dim=2).to(device)

    for number, layer in _attention_layers(state).items():
        layer.update(joined(f"keys {number}"), joined(f"values {number}"))


def _attention_layers(state: Any) -> dict[int, Any]:
    layers = enumerate(state.layers)
    return {number: layer for number, layer in layers if type(layer) is DynamicLayer}


def _as_bytes(tensors: dict[str, torch.Tensor]) -> Bytes:
    on_cpu = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    return np.frombuffer(safetensors.torch.save(on_cpu), np.uint8)
