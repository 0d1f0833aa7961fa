"""A request of the page that is sent twice with one key acts once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from modules.ui.server import build_routes

from ..support.chatting import ME


@pytest.fixture
def insert(app):
    with TestClient(build_routes(app), "http://localhost", client=("127.0.0.1", 1)) as page:

        def insert(key, role="user"):
            body = {"place": {}, "settings": {}, "role": role, "text": "Hello"}
            return page.post("/page/composer/insert", json=body, headers={"Idempotency-Key": key})

        yield insert


def test_requests_with_one_key_make_one_chat_and_get_one_answer(app, insert):
    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(insert, ["first"] * 4))
    assert len({answer.json()["id"] for answer in answers}) == 1
    assert len(app.store.recent(ME, 10)) == 1
    insert("second")
    assert len(app.store.recent(ME, 10)) == 2


def test_a_refused_request_may_be_sent_again(insert):
    assert insert("key", role="nobody").status_code == 400
    assert insert("key").status_code == 200
