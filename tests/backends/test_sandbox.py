"""Functions that run in a sandbox's real worker processes."""

import contextlib
import operator
import os

import pytest

from modules.backends.sandbox import Sandbox
from modules.backends.worker_client import WorkerExited, WorkerLimits


@pytest.fixture
def sandbox():
    with contextlib.closing(Sandbox(WorkerLimits(seconds=3))) as sandbox:
        yield sandbox


def test_a_worker_is_used_again_also_after_an_error(sandbox):
    worker = sandbox.call(os.getpid)
    assert worker != os.getpid()
    with pytest.raises(ZeroDivisionError):
        sandbox.call(operator.truediv, 1, 0)
    assert sandbox.call(os.getpid) == worker


def test_one_endless_operation_is_ended_and_the_next_call_works(sandbox):
    with pytest.raises(WorkerExited, match="longer than 3 seconds"):
        sandbox.call(pow, 9, 9**9)
    assert sandbox.call(pow, 9, 2) == 81
