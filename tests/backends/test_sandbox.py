"""Functions that run in a sandbox's real worker processes."""

import contextlib
import operator
import os
import threading
import time
from functools import partial

import pytest

from modules.callbacks import Progress
from modules.errors import Cancelled
from modules.jobs import call_in_thread
from modules.workers.client import WorkerExited, WorkerLimits
from modules.workers.sandbox import Sandbox

from ..support.sandboxed import hoard, report_and_hang


@pytest.fixture
def sandbox():
    with contextlib.closing(
        Sandbox(WorkerLimits(60, memory_bytes=400e6, cpu_seconds=0.3))
    ) as sandbox:
        yield sandbox


def test_a_worker_is_used_again_also_after_an_error(sandbox):
    worker = sandbox.call(os.getpid)
    assert worker != os.getpid()
    with pytest.raises(ZeroDivisionError):
        sandbox.call(operator.truediv, 1, 0)
    assert sandbox.call(os.getpid) == worker


def test_one_endless_operation_is_ended_and_the_next_call_works(sandbox):
    with pytest.raises(WorkerExited, match=r"longer than 0\.3 seconds"):
        sandbox.call(pow, 9, 9**9)
    assert sandbox.call(pow, 9, 2) == 81


def test_time_in_which_a_worker_does_not_run_is_not_held_against_it(sandbox):
    assert sandbox.call_within(WorkerLimits(60, cpu_seconds=0.1), partial(time.sleep, 0.5)) is None


def test_a_worker_that_keeps_much_memory_is_replaced(sandbox):
    worker = sandbox.call(os.getpid)
    sandbox.call_within(WorkerLimits(60, memory_bytes=400e6), partial(hoard, 220_000_000))
    assert sandbox.call(os.getpid) != worker


def test_progress_is_passed_on_and_a_cancel_ends_the_call(sandbox):
    cancelled = threading.Event()
    progress = []

    def cancel(event):
        progress.append(event)
        cancelled.set()

    with pytest.raises(Cancelled):
        sandbox.call_with_progress(report_and_hang, cancel, cancelled)
    assert progress == [Progress("Hanging")]


def test_closing_ends_a_running_call(sandbox):
    has_begun = threading.Event()
    arguments = (report_and_hang, lambda _: has_begun.set(), threading.Event())
    call = call_in_thread(partial(sandbox.call_with_progress, *arguments))
    assert has_begun.wait(60)
    sandbox.close()
    with pytest.raises(WorkerExited, match="is stopping"):
        call.result(20)
