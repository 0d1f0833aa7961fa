"""Runs the Lab's long jobs, one at a time, as each would take the whole machine."""

import threading
import time
from dataclasses import replace
from typing import TypeVar

from ..callbacks import Progress
from ..errors import Busy
from ..jobs import Job
from ..owners import Owner

CLOSE_SECONDS = 2


class LabJob(Job):
    """A job that one owner has started in the Lab."""

    # What anyone may be told about it. It completes the sentence "The Lab is ...".
    activity = "working"
    # The name of the tab that shows it.
    tab = ""

    def __init__(self, owner: Owner) -> None:
        super().__init__(Progress("Starting"))
        self.owner = owner
        # The first report with a fraction, and when it came.
        self._measured_from: tuple[float, float] | None = None

    def report(self, progress: Progress) -> None:
        """A fraction is that of the whole job, so that the time left can be told from it."""
        if progress.fraction is not None and self._measured_from is None:
            self._measured_from = (progress.fraction, time.monotonic())
        super().report(replace(progress, seconds_left=self._seconds_after(progress)))

    @property
    def seconds_left(self) -> float | None:
        """The estimate as of now, which grows while no report comes."""
        progress = self.progress
        return self._seconds_after(progress) if progress else None

    def _seconds_after(self, progress: Progress) -> float | None:
        if not (progress.fraction and self._measured_from):
            return None
        if progress.fraction >= 1:  # what remains, such as timing or saving, was never measured
            return None
        first_fraction, since = self._measured_from
        done = progress.fraction - first_fraction
        if done <= 0:
            return None
        return (time.monotonic() - since) / done * (1 - progress.fraction)


AnyJob = TypeVar("AnyJob", bound=LabJob)


class LabRunner:
    """Starts jobs, and keeps each owner's latest of each kind for the page to show."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[tuple[Owner, type[LabJob]], LabJob] = {}

    @property
    def running(self) -> LabJob | None:
        return next((job for job in list(self._latest.values()) if job.is_running), None)

    def require_idle(self) -> None:
        running = self.running
        if running:
            raise Busy(f"The Lab is {running.activity}. Try again when that has ended.")

    def start(self, job: LabJob) -> None:
        with self._lock:
            self.require_idle()
            job.start()
            self._latest[job.owner, type(job)] = job

    def latest(self, owner: Owner, kind: type[AnyJob]) -> AnyJob | None:
        job = self._latest.get((owner, kind))
        return job if isinstance(job, kind) else None

    def close(self) -> None:
        running = self.running
        if running:
            running.cancel()
            running.wait(CLOSE_SECONDS)
