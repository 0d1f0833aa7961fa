"""Long embedding requests take turns, and end with their client or with the server."""

import json
import socket
import threading
from functools import partial
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest

from modules.backends import embedder
from modules.errors import Cancelled
from modules.jobs import call_in_thread

from ..support.scripted import eventually

TWO_MEGABYTES = "word " * 400_000


class PretendWorker:
    """Embeds a text as its counts of two letters. Each batch waits for a permit."""

    def __init__(self):
        self.alive = True
        self.batches = []
        self.permits = threading.Semaphore(0)

    def request(self, request):
        texts = request.texts
        self.batches.append(texts)
        assert self.permits.acquire(timeout=60)
        return np.array([[text.count("o"), text.count("a")] for text in texts], np.float32), 1

    def kill(self):
        self.alive = False
        self.permits.release(1000)

    def reap(self):
        pass


@pytest.fixture
def worker(app, monkeypatch):
    app.embedder._worker = PretendWorker()
    monkeypatch.setattr(app.embedder.models, "fetch", lambda name: None)
    return app.embedder._worker


def callers(app):
    """Returns how many calls are running or waiting for their turn."""
    return len(app.embedder._lock._tickets)


def test_a_long_text_is_read_whole_in_batches_of_a_bounded_size(app, worker):
    worker.permits.release(1000)
    texts = ["o", "wo " * 30_000 + "a" * 40_000, "a"]
    vectors = app.embedder.embed(texts).vectors
    np.testing.assert_allclose(vectors, [[1, 0], [0.6, 0.8], [0, 1]], atol=1e-6)
    assert max(len("".join(batch)) for batch in worker.batches) <= embedder.BATCH_CHARACTERS


def test_a_short_request_gets_the_next_turn_and_closing_ends_a_long_one(app, worker):
    long_call = call_in_thread(partial(app.embedder.embed, [TWO_MEGABYTES]))
    eventually(lambda: worker.batches)
    short_call = call_in_thread(partial(app.embedder.embed, ["a"]))
    eventually(lambda: callers(app) == 2)
    worker.permits.release(2)
    assert short_call.result(60).vectors.tolist() == [[0, 1]]
    app.embedder.close()
    assert isinstance(long_call.exception(60), Cancelled)


@pytest.mark.parametrize(
    ("path", "field"),
    [("/v1/embeddings", "input"), ("/api/embed", "input"), ("/api/embeddings", "prompt")],
)
def test_a_request_whose_client_leaves_is_cancelled(app, url, worker, path, field):
    # It holds the worker, so that the other request is still waiting when its client leaves.
    first = call_in_thread(
        partial(httpx.post, f"{url}/v1/embeddings", json={"input": "a"}, timeout=60)
    )
    eventually(lambda: worker.batches)
    body = json.dumps({field: TWO_MEGABYTES})
    address = urlsplit(url)
    head = f"POST {path} HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection((address.hostname, address.port)) as client:
        client.sendall((head + body).encode())
        eventually(lambda: callers(app) == 2)
    eventually(lambda: callers(app) == 1)
    worker.permits.release(1000)
    assert first.result(60).status_code == 200
    assert worker.batches == [["a"]]
