"""A model's worker that hangs is ended, and one that is only slow is not."""

import sys
import threading
from concurrent.futures import Future

import psutil
import pytest

from modules.backends import watchdog
from modules.backends.watchdog import Watchdog
from modules.callbacks import Done, Progress, TokenStream, Usage
from modules.errors import GenerationFailed
from modules.generation import reply_guard
from modules.params import Sampling
from modules.store.records import ChatSettings
from modules.types import BackendRequest, LoadOptions
from modules.workers.client import Activity

from ..conftest import long
from ..support.chatting import Chatter
from ..support.scripted import eventually

ENDLESS = ChatSettings(sampling={"max_new_tokens": 900, "logit_bias": '" tea": 100'})
SHORT = ChatSettings(sampling={"max_new_tokens": 2, "logit_bias": '" tea": 100'})


@pytest.fixture(params=["llama.cpp", long("inglenook")])
def real_app(request, make_app, smollm_gguf, monkeypatch):
    if sys.platform == "win32":
        pytest.skip("the venv's python is a launcher there")
    monkeypatch.setattr(watchdog, "POLL_SECONDS", 0.2)
    monkeypatch.setattr(watchdog, "FROZEN_SECONDS", 2)
    monkeypatch.setattr(reply_guard, "CANCEL_SECONDS", 0.1)
    load = LoadOptions(device="cpu", context_length=1024, loader=request.param)
    app = make_app(model=str(smollm_gguf), load=load)
    app.load_first_model().result()
    return app


def suspend_worker(app):
    with app.models.lease() as model:
        psutil.Process(model.backend.worker._process.pid).suspend()
    return model.backend


@pytest.mark.long
def test_stop_works_on_a_suspended_worker_and_so_does_the_next_message(real_app):
    chat = Chatter(real_app, settings=ENDLESS).send("Hi")
    eventually(lambda: chat.shown[-1].text, 120)
    backend = suspend_worker(real_app)
    chat.do(real_app.chats.stop, -1)
    assert chat.finished[-1].state == "stopped"
    assert chat.finished[-1].text.split()[0] == "tea"
    assert Chatter(real_app, settings=SHORT).send("Hi").texts[-1].split() == ["tea", "tea"]
    assert not backend.alive


@pytest.mark.long
def test_a_reply_on_a_suspended_worker_ends_with_the_reason(real_app):
    backend = suspend_worker(real_app)
    stream = TokenStream()
    # It is larger than a pipe's buffer, and still neither call may block.
    cancel_large = backend.generate(BackendRequest([1000] * 100_000, Sampling()), lambda _: None)
    cancel_large()
    assert backend.alive
    backend.generate(BackendRequest([1000], Sampling(seed=1)), stream.put)
    with pytest.raises(GenerationFailed, match="stopped answering"):
        list(stream)
    assert not real_app.models.status().alive


class PretendWorker:
    """A worker for a watchdog whose time passes at once. It exits by itself after two hours."""

    def __init__(self, answers, runs):
        self.alive = True
        self.on_poll = lambda: None
        self._answers = answers
        self._runs = runs
        self._seconds = 0
        self._killed_at = None
        self._may_begin = threading.Event()

    @property
    def activity(self):
        return Activity(0, self._seconds if self._runs else 0)

    def kill(self, reason):
        self._killed_at = self._seconds
        self.alive = False

    def sleep(self, seconds):
        self._may_begin.wait()
        self._seconds += seconds
        self.on_poll()
        self.alive = self._seconds < 7200

    def probe(self):
        answer = Future()
        if self._answers:
            answer.set_result(None)
        return answer

    def seconds_until_killed(self):
        self._may_begin.set()
        eventually(lambda: not self.alive)
        return self._killed_at


def watched(answers, runs, **options):
    worker = PretendWorker(answers, runs)
    return worker, Watchdog(worker, worker.probe, sleep=worker.sleep, **options)


def test_a_frozen_worker_is_ended_within_15_seconds_even_if_it_owes_nothing():
    worker, _ = watched(answers=False, runs=False)
    assert worker.seconds_until_killed() == 15


def test_an_idle_worker_is_left_alone():
    worker, _ = watched(answers=True, runs=False)
    assert worker.seconds_until_killed() is None


@pytest.mark.parametrize(("answers", "runs"), [(True, False), (False, True)], ids=["GPU", "swap"])
def test_a_slow_step_has_an_hour(answers, runs):
    worker, dog = watched(answers, runs)
    dog.watch(lambda _: None)
    assert worker.seconds_until_killed() == 3600


def test_a_reply_that_makes_progress_has_no_limit():
    worker, dog = watched(answers=True, runs=True)
    callback = dog.watch(lambda _: None)
    worker.on_poll = lambda: callback(Progress("Processing the prompt"))
    assert worker.seconds_until_killed() is None


@pytest.mark.parametrize(("answers_cancels", "seconds"), [(True, 3600), (False, 600)])
def test_a_cancel_that_the_worker_has_not_answered_leaves_ten_minutes(answers_cancels, seconds):
    worker, dog = watched(answers=True, runs=True, answers_cancels=answers_cancels)
    cancelled = dog.watch(lambda _: None)
    dog.watch(lambda _: None)
    dog.note_cancel()
    cancelled(Done("cancelled", Usage(1, 0, 0)))
    assert worker.seconds_until_killed() == seconds
