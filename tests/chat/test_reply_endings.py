"""A reply ends and frees its model, whatever fails or hangs on the way."""

import threading

import pytest

from modules.generation import reply_guard
from modules.generation.output.stop_strings import StopScanner

from ..support.chatting import HELLO, Chatter
from ..support.scripted import PAUSE, eventually


def fail(*_):
    raise KeyError("odd")


@pytest.mark.parametrize("method", ["add", "flush"], ids=["at a token", "at the end"])
def test_a_reply_whose_processing_raises_ends_with_the_reason(app, monkeypatch, method):
    with monkeypatch.context() as patch:
        patch.setattr(StopScanner, method, fail)
        reply = Chatter(app).send("Hi").finished[-1]
    assert reply.state == "error"
    assert "'odd'" in reply.details.ending
    assert app.models.status().replies == 0
    assert Chatter(app).send("Hi").texts[-1] == HELLO


def test_stop_works_when_the_backend_does_not_answer_it(app, launcher, monkeypatch):
    monkeypatch.setattr(reply_guard, "CANCEL_SECONDS", 0.05)
    backend = launcher.backends[0]
    generate = backend.generate

    def generate_without_cancel(request, callback):
        generate(request, callback)
        return lambda: None

    monkeypatch.setattr(backend, "generate", generate_without_cancel)
    launcher.script = ["So far", PAUSE, " and more"]
    chat = Chatter(app).send("Hi")
    eventually(lambda: chat.shown[-1].text)
    chat.do(app.chats.stop, -1)
    assert chat.finished[-1].state == "stopped"
    assert chat.finished[-1].text == "So far"
    assert app.models.status().replies == 0


def test_stop_works_while_the_prompt_is_being_built(app, launcher, monkeypatch):
    is_building = threading.Event()
    may_go_on = threading.Event()
    build = app.prompt_builder.build

    def build_slowly(request, model):
        is_building.set()
        may_go_on.wait(300)
        return build(request, model)

    monkeypatch.setattr(app.prompt_builder, "build", build_slowly)
    launcher.script = [PAUSE]
    chat = Chatter(app).send("Hi")
    assert is_building.wait(60)
    chat.do(app.chats.stop, -1)
    assert chat.finished[-1].state == "stopped"
    may_go_on.set()
    eventually(lambda: app.models.status().replies == 0)
