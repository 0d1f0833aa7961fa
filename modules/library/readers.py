"""Runs the readers of pictures and zips in a sandbox, since a small file can ask for much work."""

from collections.abc import Callable
from typing import TypeVar

from ..errors import BadInput
from ..workers.client import WorkerExited, WorkerLimits
from ..workers.sandbox import Sandbox

SANDBOX = Sandbox(WorkerLimits(seconds=60, memory_bytes=2 * 10**9))

Source = TypeVar("Source")
Result = TypeVar("Result")


def over_limit(file_name: str, error: WorkerExited) -> BadInput:
    return BadInput(f"{file_name} is damaged or too large: reading it {error}.")


def read_in_sandbox(
    reader: Callable[[Source, str], Result], source: Source, file_name: str
) -> Result:
    """Returns `reader(source, file_name)`. Raises BadInput at the limit of time or memory."""
    try:
        return SANDBOX.call(reader, source, file_name)
    except WorkerExited as error:
        raise over_limit(file_name, error) from None
