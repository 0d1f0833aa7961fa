"""The worker of a Sandbox. It calls each function that it is sent."""

import faulthandler
import queue
import signal

import psutil

from .channel import Listener, claim_standard_streams
from .sandbox_messages import Call, Outcome

# The parent enforces the time limit. This much later, the worker takes it that there is no parent.
ORPHAN_SECONDS = 10


def main() -> None:
    # Ctrl+C reaches every process in a terminal; the parent decides when this one ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel = claim_standard_streams()
    process = psutil.Process()
    calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
    listener = Listener(channel)
    listener.handle = calls.put
    listener.start()
    while True:
        call = calls.get()
        # Unlike the listener, this timer also fires during one long operation such as 9**9**9.
        faulthandler.dump_traceback_later(call.seconds + ORPHAN_SECONDS, exit=True)
        arguments = [channel.send] if call.reports_progress else []
        try:
            channel.send(Outcome(call.function(*arguments), None, process.memory_info().rss))
        except Exception as error:
            channel.send(Outcome(None, error, process.memory_info().rss))
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
