"""`max_tokens_second`, which limits the speed of a response."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from ..support.scripted import eventually
from .conftest import HI

SLOW = {"max_tokens_second": 20}


def test_max_tokens_second_slows_every_dialect(url):
    for path, body in [
        ("/v1/chat/completions", {"messages": HI, **SLOW}),
        ("/v1/responses", {"input": "Hi", **SLOW}),
        ("/v1/messages", {"messages": HI, "max_tokens": 9, **SLOW}),
        ("/api/chat", {"messages": HI, "options": SLOW}),
        ("/api/v1/generate", {"prompt": "Hi", **SLOW}),
    ]:
        with httpx.Client(base_url=url) as client:
            start = time.monotonic()
            assert client.post(path, json=body).is_success
            assert time.monotonic() - start >= 3 / 20, path


def test_a_slowed_response_can_be_stopped(api, launcher):
    body = {"prompt": "Hi", "max_tokens_second": 0.001}
    with ThreadPoolExecutor() as pool:
        response = pool.submit(api.post, "/completions", json=body, timeout=20)
        eventually(lambda: launcher.endings)
        api.post("/internal/stop-generation")
        assert response.result().is_success
