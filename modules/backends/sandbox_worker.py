"""The worker of a Sandbox. It calls each function that it is sent."""

import faulthandler
import signal

from ..engine.worker.startup import claim_standard_streams

# The parent enforces the time limit. This much later, the worker takes it that there is no parent.
ORPHAN_SECONDS = 10


def main() -> None:
    # Ctrl+C reaches every process in a terminal; the parent decides when this one ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel = claim_standard_streams()
    while message := channel.receive():
        function, limits = message
        # Unlike a Python thread, this timer also fires during one long operation such as 9**9**9.
        faulthandler.dump_traceback_later(limits.seconds + ORPHAN_SECONDS, exit=True)
        try:
            channel.send((function(), None))
        except Exception as error:
            channel.send((None, error))
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
