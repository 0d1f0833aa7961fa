"""The start-up that the workers of all models share."""

import logging
import signal
import sys

from ...workers.channel import Channel, Listener, claim_standard_streams
from .messages import Load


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
