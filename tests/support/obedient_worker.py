"""A worker that does what each message names, for the tests of its client."""

import os
import time

from modules.callbacks import Failed, Progress
from modules.errors import BadInput
from modules.workers.channel import claim_standard_streams

channel = claim_standard_streams()
while action := channel.receive():
    channel.send(Progress(action))
    if action == "answer":
        channel.send(42)
    elif action == "fail":
        channel.send(Failed(BadInput("No.")))
    elif action == "crash":
        os._exit(3)
    else:
        held = b"x" * 300_000_000 if action == "grow" else b""
        time.sleep(120)
