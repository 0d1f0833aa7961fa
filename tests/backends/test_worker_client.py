"""The one client of worker processes, against a real process."""

import contextlib
import itertools
import threading
from types import SimpleNamespace

import pytest

from modules.callbacks import Progress
from modules.errors import BadInput, Cancelled
from modules.workers.client import WorkerClient, WorkerExited, WorkerLimits


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as cleanup:

        def start(**limits):
            client = WorkerClient("tests.support.obedient_worker", tmp_path, WorkerLimits(**limits))
            client.scratch.mkdir()
            return cleanup.enter_context(contextlib.closing(client))

        yield start


def test_progress_is_passed_on_and_a_worker_within_its_limits_lives_on(start):
    worker = start(seconds=60, memory_bytes=200e6)
    progress = []
    assert worker.request("answer", progress.append) == 42
    assert worker.request("answer") == 42
    assert progress == [Progress("answer")]


@pytest.mark.parametrize(
    ("action", "limits", "error", "words"),
    [
        ("fail", {}, BadInput, "No"),
        ("crash", {}, WorkerExited, r"crashed \(exit status 3\)"),
        ("hang", {"seconds": 0.3}, WorkerExited, r"took longer than 0\.3 seconds"),
        ("hang", {"frozen_seconds": 0.5}, WorkerExited, "stopped answering"),
        ("grow", {"memory_bytes": 200e6}, WorkerExited, "took more than 200 MB"),
    ],
)
def test_a_worker_that_goes_wrong_is_gone_and_the_error_says_why(
    start, action, limits, error, words
):
    worker = start(**limits)
    with pytest.raises(error, match=words):
        worker.request(action)
    assert not worker.alive
    assert not worker.scratch.exists()


def test_the_sleep_of_the_computer_does_not_use_up_a_time_limit(start, monkeypatch):
    clock = itertools.count(step=3600)
    monkeypatch.setattr("modules.workers.client.time", SimpleNamespace(monotonic=clock.__next__))
    with pytest.raises(WorkerExited, match="stopped answering"):
        start(seconds=3000, frozen_seconds=0.3).request("hang")


def test_a_cancel_ends_a_worker_that_hangs(start):
    worker = start()
    cancelled = threading.Event()
    with pytest.raises(Cancelled):
        worker.request("hang", lambda progress: cancelled.set(), cancelled)
    assert not worker.alive
