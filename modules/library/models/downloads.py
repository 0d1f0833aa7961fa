"""Runs downloads as background jobs, which outlive the page that asked and can be resumed."""

import threading
from pathlib import Path

from ...callbacks import OnProgress, Progress
from ...errors import AlreadyExists, Cancelled, NotFound
from ...jobs import POLL_SECONDS, Job
from .file_download import DOWNLOADING, FileDownload, unfinished
from .hub import ModelVariant
from .hub_errors import CANCELLED

# A connection that has stalled sees a cancel only when it times out.
STOP_SECONDS = 2


class DownloadJob(Job):
    def __init__(self, file_download: FileDownload) -> None:
        super().__init__(Progress(DOWNLOADING))
        self.file_download = file_download

    @property
    def note(self) -> str | None:
        """What it is doing while no bytes arrive: waiting for a retry, checking, or stopping."""
        if self.is_running and self.cancelled.is_set():
            return "Stopping"
        progress = self.progress
        if self.is_running and progress and not progress.stage.startswith(DOWNLOADING):
            return progress.stage
        return None

    @property
    def is_complete(self) -> bool:
        """Whether its files have arrived, even if the model has been deleted since."""
        return self.has_ended and (not self.error or self.file_download.is_done)

    def run(self) -> None:
        self.file_download.run(self.report, self.cancelled)


class Downloads:
    def __init__(self, models_folder: Path, adapters_folder: Path) -> None:
        self._models_folder = models_folder
        self._adapters_folder = adapters_folder
        self._lock = threading.Lock()
        self._jobs: dict[str, DownloadJob] = {}

    def file_download(self, variant: ModelVariant) -> FileDownload:
        return FileDownload(variant, self._models_folder, self._adapters_folder)

    def all(self) -> dict[str, DownloadJob]:
        """Returns the downloads of this run, and those that an earlier run left unfinished."""
        left_over = {
            variant.name: DownloadJob(self.file_download(variant))
            for variant in unfinished(self._models_folder)
        }
        with self._lock:
            return left_over | self._jobs

    def pending(self) -> dict[str, DownloadJob]:
        """Returns the downloads that are running, have failed, or were left by an earlier run."""
        return {name: job for name, job in self.all().items() if not job.is_complete}

    def start(self, variant: ModelVariant) -> DownloadJob:
        """Starts a download, or returns the one that is running already."""
        with self._lock:
            job = self._jobs.get(variant.name)
            if job and job.is_running:
                return job
            job = DownloadJob(self.file_download(variant))
            if job.file_download.is_done:
                raise AlreadyExists(f"{variant.name} is here already.")
            self._jobs[variant.name] = job
            job.start()
            return job

    def fetch(
        self, variant: ModelVariant, on_progress: OnProgress, cancelled: threading.Event
    ) -> None:
        """Starts or joins a download, and waits for it."""
        job = self.start(variant)
        while not job.wait(POLL_SECONDS):
            if cancelled.is_set():
                self.stop(variant.name)
                raise Cancelled(CANCELLED)
            on_progress(job.progress or Progress(DOWNLOADING))
        job.future.result()

    def resume(self, name: str) -> None:
        self.start(self._pending_job(name).file_download.variant)

    def stop(self, name: str) -> None:
        job = self._jobs.get(name)
        if job:
            job.cancel()
            job.wait(STOP_SECONDS)

    def discard(self, name: str) -> None:
        """Stops a download and deletes what it has fetched."""
        job = self._pending_job(name)
        self.stop(name)
        job.file_download.discard()
        with self._lock:
            self._jobs.pop(name, None)

    def _pending_job(self, name: str) -> DownloadJob:
        job = self.pending().get(name)
        if job is None:
            raise NotFound(f"{name} is not being downloaded.")
        return job
