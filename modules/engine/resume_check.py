"""Finds out whether a model can go on from its cache with several tokens at once.

transformers' own loop only ever adds one, and some architectures silently get more wrong.
"""

import logging

import numpy as np
import torch

from .device import is_out_of_memory
from .runner import Feed
from .torch_runner import TorchRunner

log = logging.getLogger(__name__)


def can_resume(runner: TorchRunner, probe: list[int]) -> bool:
    """`probe` should be ordinary text: on odd tokens a model magnifies rounding a thousandfold."""
    head, tail = probe[:-3], probe[-3:]
    [whole] = runner.run([Feed(runner.new_cache(), probe, 1)])
    cache = runner.new_cache()
    runner.run([Feed(cache, head, 1)])
    if cache.state is None:
        return False
    try:
        [resumed] = runner.run([Feed(cache, tail, 1)])
    except Exception as error:
        if is_out_of_memory(error):
            raise
        log.debug("The model cannot resume from its cache", exc_info=True)
        return False
    rounding = max(16 * torch.finfo(runner.model.dtype).eps, 0.01) * np.abs(whole).max()
    if np.abs(resumed - whole).max() > rounding:
        return False

    # Forgetting a recurrent state can hide within rounding. Ignoring a poisoned one cannot.
    if not _poison_recurrent_states(cache.state):
        return True
    [poisoned] = runner.run([Feed(cache, tail, 1)])
    return bool(np.isnan(poisoned).any())


@torch.inference_mode()
def _poison_recurrent_states(state: object) -> bool:
    layers = getattr(state, "layers", [])
    held = [t for layer in layers for t in getattr(layer, "recurrent_states", {}).values()]
    return bool([tensor.fill_(torch.nan) for tensor in held if tensor is not None])
