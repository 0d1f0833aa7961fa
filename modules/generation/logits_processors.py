"""Runs logits processors in the web process, for extensions that keep their state there.

Each token's logits make a round trip from the worker. A hook in a file of its own needs none.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.runners.base import Floats
from ..engine.sampling.logits_hooks import hook_failure, usable_logits
from ..types import LogitsProcessor
from .hooks import Hooks, ReplyStart


class ReplyProcessors:
    """The processors of one reply. One that fails is reported and dropped."""

    def __init__(self, hooks: Hooks, start: ReplyStart) -> None:
        self._hooks = hooks
        self._by_extension: dict[str, LogitsProcessor] = {}
        for name, registered in hooks.by_extension.items():
            if registered.make_logits_processor:
                with self._dropped_on_error(name):
                    self._by_extension[name] = registered.make_logits_processor(start)

    @property
    def is_empty(self) -> bool:
        return not self._by_extension

    def __call__(self, tokens: list[int], logits: Floats) -> Floats:
        for name, processor in list(self._by_extension.items()):
            with self._dropped_on_error(name):
                logits = usable_logits(processor(tokens, logits.copy()), logits)
        return logits

    @contextmanager
    def _dropped_on_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self._by_extension.pop(name, None)
            self._hooks.report(name, hook_failure(error))
