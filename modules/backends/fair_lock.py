"""A lock that threads get in the order in which they have asked for it."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

from ..errors import Cancelled
from ..jobs import POLL_SECONDS


class FairLock:
    """With `threading.Lock`, a thread that lets go and asks again at once usually keeps it."""

    def __init__(self) -> None:
        # The first ticket holds the lock.
        self._tickets: deque[object] = deque()
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def hold(self, cancelled: threading.Event) -> Iterator[None]:
        """Waits for the lock. Raises Cancelled instead of taking it once `cancelled` is set."""
        ticket = object()
        try:
            with self._changed:
                self._tickets.append(ticket)
                while self._tickets[0] is not ticket and not cancelled.is_set():
                    self._changed.wait(POLL_SECONDS)
            if cancelled.is_set():
                raise Cancelled("The work was cancelled.")
            yield
        finally:
            with self._changed:
                self._tickets.remove(ticket)
                self._changed.notify_all()
