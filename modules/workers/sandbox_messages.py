"""The messages between a Sandbox and its workers."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    """Asks for a function's result, which the parent awaits for `seconds`."""

    function: Callable[..., Any]
    seconds: float
    # Whether the function takes a callback for its progress.
    reports_progress: bool = False


@dataclass(frozen=True)
class Outcome:
    """What a function returned or raised, and the memory that the worker holds afterwards."""

    result: Any
    error: Exception | None
    resident_bytes: int


def import_modules(names: Sequence[str]) -> None:
    for name in names:
        importlib.import_module(name)
