"""The channel between a worker and its parent. A worker exits when that closes."""

import contextlib
import os
import pickle
import shutil
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import psutil


class Channel:
    """Sends pickled messages over a pair of pipes. Any thread may send, and one receives."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        """Sends a message. If the other side is gone it does nothing, and `receive` shows that."""
        self.send_pickled(pickle.dumps(message))

    def send_pickled(self, data: bytes) -> None:
        with self._sending:
            try:
                self._outgoing.write(data)
                self._outgoing.flush()
            except (OSError, ValueError):
                return

    def receive(self) -> Any:
        """Returns the next message, or None once the other side is gone."""
        try:
            return pickle.load(self._incoming)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            return None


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
