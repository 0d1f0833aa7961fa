"""The start-up that all workers share. It makes a worker exit when its standard input closes."""

import contextlib
import logging
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from .messages import Channel, Load


def claim_standard_streams() -> Channel:
    """Returns the channel to the parent, and redirects standard input and output away from it.

    Otherwise a library that prints or reads would corrupt the messages.
    """
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return channel


class Listener(threading.Thread):
    """Passes the parent's messages to `handle`, and exits the process when the parent is gone.

    It runs from the start, so that a worker does not outlive its parent even while it loads.
    """

    def __init__(self, channel: Channel, scratch: Path | None = None) -> None:
        super().__init__(daemon=True)
        self._scratch = scratch
        self._channel = channel
        self.handle: Callable[[Any], None] = lambda message: None

    def run(self) -> None:
        try:
            while message := self._channel.receive():
                self.handle(message)
        except BaseException:
            traceback.print_exc()
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        os._exit(0)


def begin() -> tuple[Channel, Load, Listener]:
    """Sets up a worker. Returns its channel, the Load message and the running listener."""
    # Ctrl+C reaches every process in a terminal; the parent decides when this one ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel = claim_standard_streams()
    request: Load | None = channel.receive()
    if request is None:
        sys.exit()
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__name__.partition(".")[0]).setLevel(
        logging.DEBUG if request.verbose else logging.INFO
    )
    listener = Listener(channel, request.scratch)
    listener.start()
    return channel, request, listener
