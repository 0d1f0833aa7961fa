"""Functions for a sandbox's workers, in a module that is quick to import."""

import time

from modules.callbacks import Progress

HOARD = []


def hoard(size):
    HOARD.append(b"x" * size)


def report_and_hang(on_progress):
    on_progress(Progress("Hanging"))
    time.sleep(120)
