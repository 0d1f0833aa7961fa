"""Runs extensions' logits hooks for one reply."""

import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...callbacks import Callback, HookError
from ...errors import summarise
from ...types import LogitsHook
from ..runners.base import Floats
from ..tokenizer import Tokenizer


@dataclass(frozen=True)
class Tokens:
    """The view of the tokenizer that a hook gets. Extensions rely on these names."""

    end_ids: frozenset[int]
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]


@lru_cache(maxsize=32)
def _load_hook(path: Path, _modified: int) -> dict[str, Any]:
    """Runs a hook's file and returns its globals. `_modified` makes an edited file run again."""
    return runpy.run_path(str(path))


class LogitsHooks:
    """Passes logits through each hook in turn. A hook that fails is reported and dropped."""

    def __init__(
        self, hooks: Sequence[LogitsHook], tokenizer: Tokenizer, callback: Callback
    ) -> None:
        self._hooks = list(hooks)
        self._tokens = Tokens(tokenizer.end_ids, tokenizer.encode_fragment, tokenizer.decode)
        self._callback = callback

    def __call__(self, logits: Floats, reply: list[int]) -> Floats:
        for hook in list(self._hooks):
            try:
                logits = self._run_hook(hook, logits, reply)
            except (Exception, SystemExit) as error:
                self._hooks.remove(hook)
                self._callback(HookError(hook.extension, hook_failure(error)))
        return logits

    def _run_hook(self, hook: LogitsHook, logits: Floats, reply: list[int]) -> Floats:
        """Runs one hook on a copy of the logits, which it may change in place or replace."""
        adjust = _load_hook(hook.path, hook.path.stat().st_mtime_ns)["adjust"]
        copied = logits.copy()
        result = adjust(copied, list(reply), self._tokens, hook.settings)
        return usable_logits(copied if result is None else result, logits)


def usable_logits(result: object, given: Floats) -> Floats:
    """Returns what a hook has made of the given logits, or raises if no token can be sampled."""
    logits = np.asarray(result, np.float32)
    if logits.shape != given.shape or not np.isfinite(logits.max()):
        raise ValueError("it left no usable logits")
    return logits


def hook_failure(error: BaseException) -> str:
    return f"its logits hook failed, and was skipped ({summarise(error)})"
