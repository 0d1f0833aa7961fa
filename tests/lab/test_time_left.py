"""How long a job of the Lab says that it will take."""

from types import SimpleNamespace

from modules.callbacks import Progress
from modules.lab import runner

from ..support.chatting import ME


def test_the_time_left_follows_the_pace_and_is_not_told_once_the_bar_is_full(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(runner, "time", clock)
    job = runner.LabJob(ME)
    job.report(Progress("Scoring", 0))
    clock.monotonic = lambda: 10
    job.report(Progress("Scoring", 0.25))
    assert job.seconds_left == 30
    assert job.progress.seconds_left == 30

    job.report(Progress("Timing", 1))
    assert job.seconds_left is None
    assert job.progress.seconds_left is None
