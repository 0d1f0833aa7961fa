"""Kills at random moments, of a real server with a real model."""

import contextlib
import itertools
import json
import random
import sqlite3
import threading
import time

import httpx
import psutil
import pytest

from benchmarks.servers import workers_of

from ..support.scripted import eventually
from ..support.servers import WITHOUT_GRADIO, Command

# In each, the worker is killed and then the server.
ROUNDS = 25
ENDLESS = {"sampling": {"max_new_tokens": 1500, "logit_bias": "0: -100, 2: -100"}}


class Witness:
    """It writes until it is cut off, and notes all that the server has acknowledged."""

    def __init__(self):
        self.messages, self.replies = [], {}
        self._numbers = itertools.count()
        self.is_answered = threading.Event()

    def post(self, page, route, **fields):
        body = {
            "place": {},
            "settings": ENDLESS,
            "text": f"Tell story {next(self._numbers)}.",
            **fields,
        }
        chat = page.post(f"/composer/{route}", json=body).raise_for_status().json()
        self.messages.append(body["text"])
        return chat

    def insert(self, page, done):
        while not done.wait(0.05):
            self.post(page, "insert", role="user")

    def ask(self, page, _):
        chat = self.post(page, "send")
        path, seen = f"/chats/{chat['id']}/messages/{chat['head']}", []
        self.replies[path] = seen
        with page.stream("GET", f"{path}/events?plain=1") as stream:
            for event in (json.loads(line[5:]) for line in stream.iter_lines() if line):
                seen.append((time.monotonic(), "".join(event.get("body", [0, []])[1])))
                if seen[-1][1]:
                    self.is_answered.set()
        self.is_answered.set()  # also by a failure, which an earlier kill can cause

    @contextlib.contextmanager
    def writing(self, page):
        def run(work):
            with contextlib.suppress(httpx.TransportError):
                work(page, done)

        done = threading.Event()
        self.is_answered.clear()
        threads = [threading.Thread(target=run, args=[work]) for work in (self.insert, self.ask)]
        for thread in threads:
            thread.start()
        yield
        done.set()
        for thread in threads:
            thread.join()


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_fifty_kills_lose_no_message_and_at_most_a_second_of_a_reply(smollm_gguf, tmp_path):
    chance, witness, owed = random.Random(0), Witness(), {}

    @contextlib.contextmanager
    def started():
        flags = ["--model", smollm_gguf, "--ctx-size", 2048, "--user-data-dir", tmp_path]
        with Command(*flags, "--loader", "llama.cpp", program=WITHOUT_GRADIO) as server:
            with httpx.Client(base_url=f"{server.page_url}/page", timeout=60) as page:
                yield psutil.Process(server.process.pid), page
            assert "Traceback" not in server.output

    def kill(page, victim, mid_reply):
        page.post("/models/load", json={"name": smollm_gguf.name})  # a kill may have ended its load
        with witness.writing(page):
            if mid_reply:
                witness.is_answered.wait(60)
            time.sleep(chance.uniform(1.1, 2) if mid_reply else chance.uniform(0, 4))
            victim().kill()
            long_enough_ago = time.monotonic() - 1
        for path, seen in witness.replies.items():
            owed.setdefault(path, "".join(text for at, text in seen if at < long_enough_ago))

    for number in range(ROUNDS):
        # On a busy machine, chance alone would end nearly every reply before its first word.
        mid_reply = number % 5 == 0
        with started() as (web, page):
            kill(page, lambda: eventually(lambda: workers_of(web))[0], mid_reply)
            kill(page, lambda: web, mid_reply)
        with contextlib.closing(
            sqlite3.connect(f"file:{tmp_path}/inglenook.db?mode=ro", uri=True)
        ) as sql:
            assert sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    with started() as (_, page):
        titles = {chat["title"] for chat in page.get("/chats?limit=99999").json()}
        assert titles >= set(witness.messages)
        for path, text in owed.items():
            reply = page.get(path.partition("/messages")[0]).json()["messages"][-1]
            assert (reply["state"] != "streaming", reply["text"][: len(text)]) == (True, text)
        cut = [path for path, text in owed.items() if text]
        assert len(cut) >= 5
        for path in cut[-3:]:
            chat = page.post(
                f"{path}/continue", json={"settings": {"sampling": {"max_new_tokens": 4}}}
            ).json()
            events = page.get(f"/chats/{chat['id']}/messages/{chat['head']}/events").text
            reply = json.loads(events.rpartition("data: ")[2])["message"]
            assert (reply["state"], reply["text"].startswith(owed[path])) == ("done", True)
