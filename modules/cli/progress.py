"""Shows a command's progress on standard error, so that standard output holds only its result."""

import io
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace

from ..callbacks import Progress
from ..jobs import POLL_SECONDS, Job, duration


def write_utf_8() -> None:
    """On Windows, a pipe would get the old code page, which lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


class ProgressLine:
    """One line that updates on a terminal. A log gets a line for each stage, and each tenth."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._shown = ""
        self._logged: Progress | None = None

    def __call__(self, progress: Progress | None) -> None:
        """Shows the progress. None takes it off the screen."""
        if self._is_terminal:
            self._draw(_describe(progress) if progress else "")
        elif progress:
            tenths = None if progress.fraction is None else int(10 * progress.fraction)
            step = replace(progress, fraction=tenths, seconds_left=None)
            if step != self._logged:
                self._logged = step
                print(_describe(progress), file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        """Prints a line that stays."""
        self(None)
        print(text, file=sys.stderr, flush=True)

    def follow(self, job: Job, on_poll: Callable[[], object] | None = None) -> None:
        """Shows a started job's progress until it ends, and raises its error. Ctrl+C cancels it."""
        try:
            while not job.wait(POLL_SECONDS):
                self(job.progress)
                if on_poll:
                    on_poll()
        except BaseException:
            job.cancel()
            raise
        finally:
            self(None)
        job.future.result()

    def _draw(self, text: str) -> None:
        # A line that wraps could not be drawn over. Spaces erase on every kind of terminal.
        text = text[: shutil.get_terminal_size().columns - 1]
        if text != self._shown:
            print(f"\r{' ' * len(self._shown)}\r{text}", end="", file=sys.stderr, flush=True)
            self._shown = text


def _describe(progress: Progress) -> str:
    text = progress.stage
    if progress.fraction is not None:
        text += f": {int(100 * progress.fraction)}%"
    if progress.seconds_left is not None:
        text += f", about {duration(progress.seconds_left)} left"
    return text
