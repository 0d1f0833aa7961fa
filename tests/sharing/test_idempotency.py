"""A request of the page that is sent twice with one key acts once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from modules.ui.server import build_routes

from ..support.chatting import ME, Chatter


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


@pytest.mark.parametrize("action", ["send", "insert", "resend"])
def test_a_server_that_has_forgotten_a_key_finds_the_message_that_it_stored(app, action):
    chat = Chatter(app).send("Hello")
    path = f"chats/{chat.id}/messages/{chat.finished[0].id}/resend"
    body = {"place": {"chat_id": chat.id}, "settings": {}, "role": "user", "text": "Again"}
    for _ in ("before a restart", "after it"):
        with TestClient(build_routes(app), "http://localhost", client=("127.0.0.1", 1)) as page:
            address = f"/page/{path}" if action == "resend" else f"/page/composer/{action}"
            answer = page.post(address, json=body, headers={"Idempotency-Key": "key"})
        assert answer.json()["id"] == chat.id
    assert [message.text for message in app.store.tree(chat.chat).messages()].count("Again") == 1
