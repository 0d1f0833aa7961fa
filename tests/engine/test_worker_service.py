"""How a model's worker answers calls to its tokenizer."""

import queue
import threading
from types import SimpleNamespace

from modules.engine.core.loaded_model import LoadedModel
from modules.engine.worker.messages import Encode
from modules.engine.worker.service import LONG_TEXT_CHARACTERS, WorkerService
from modules.types import PromptInput

from ..support.fake_runners import FakeRunner, fake_engine, main_model


def test_a_very_long_text_does_not_hold_up_the_next_call(monkeypatch):
    released = threading.Event()

    def encode(model, prompt_input):
        if prompt_input.text != "Hi":
            released.wait(30)
        return [1]

    monkeypatch.setattr(LoadedModel, "encode", encode)
    answers = queue.SimpleQueue()
    model = fake_engine(FakeRunner(main_model))
    service = WorkerService(SimpleNamespace(send=answers.put), model, parallel=1, disk=None)
    service.receive(Encode(1, PromptInput("a" * (LONG_TEXT_CHARACTERS + 1))))
    service.receive(Encode(2, PromptInput("Hi")))
    released.set()
    assert [answers.get(timeout=30).call_id for _ in range(2)] == [2, 1]
