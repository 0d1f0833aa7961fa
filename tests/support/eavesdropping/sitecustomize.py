"""With this folder on PYTHONPATH, every Python process notes what it looks up or connects to."""

import os
import sys


def note(line):
    with open(os.environ["CONNECTION_LOG"], "a", encoding="utf-8") as log:  # noqa: PTH123
        print(line, file=log)


def listen(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        note(f"{event} {arguments[1]}")
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        note(f"{event} {arguments[0]}")


note("started")
sys.addaudithook(listen)
