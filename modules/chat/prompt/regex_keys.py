"""Searches for the lorebook keys that are /regular expressions/, in a sandbox.

A time-out for the search would not do: merely compiling `a{999999999}` takes all memory.
"""

import time
from functools import lru_cache

import regex

from ...errors import BadInput
from ...workers.client import WorkerExited, WorkerLimits
from ...workers.sandbox import Sandbox

REGEX_KEY = regex.compile(r"/(.+)/([a-z]*)", regex.DOTALL)
REGEX_KEYS = Sandbox(
    WorkerLimits(seconds=30, memory_bytes=10**9, cpu_seconds=2), preload=[__name__]
)
# For all searches of one prompt together.
TOTAL_CPU_SECONDS = 5


class RegexKeys:
    """Runs the searches for one prompt."""

    def __init__(self) -> None:
        self._cpu_seconds = 0.0

    def occurs(self, key: str, text: str, entry_title: str) -> bool | None:
        """Returns whether a key is found in a text, or None if it is not a regular expression."""
        if not REGEX_KEY.fullmatch(key):
            return None
        try:
            is_found, cpu_seconds = REGEX_KEYS.call(_timed_search, key, text)
        except WorkerExited as exit_reason:
            raise BadInput(
                f"The key {key} of the lorebook entry “{entry_title}” {exit_reason}. Simplify it."
            ) from None
        self._cpu_seconds += cpu_seconds
        if self._cpu_seconds > TOTAL_CPU_SECONDS:
            raise BadInput(
                f"The lorebooks' regular expressions took longer than {TOTAL_CPU_SECONDS} seconds "
                "in all. Simplify them."
            )
        return is_found


def _timed_search(key: str, text: str) -> tuple[bool | None, float]:
    started = time.process_time()
    pattern = _compile(key)
    is_found = None if pattern is None else pattern.search(text) is not None
    return is_found, time.process_time() - started


@lru_cache(maxsize=4096)
def _compile(key: str) -> regex.Pattern[str] | None:
    source, _, letters = key[1:].rpartition("/")
    flags = "".join(flag for flag in "ims" if flag in letters)
    try:
        return regex.compile(f"(?{flags}){source}" if flags else source)
    except (regex.error, RecursionError):
        return None  # it only looks like a regular expression
