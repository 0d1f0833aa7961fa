"""The background lease: it is given only while the model is idle, and taken back at once."""

import threading
from dataclasses import replace

import pytest

from modules.callbacks import Done
from modules.chat.pipeline import GenerationRequest
from modules.chat.prompt.request import TextPromptRequest
from modules.engine.core.prefix_cache import PrefixCache
from modules.engine.core.scheduler import Scheduler
from modules.errors import Cancelled
from modules.params import Sampling

from ..support.engines import greedy, run
from ..support.fake_runners import PAGE, PAGE_BYTES, FakeCache, FakeRunner, fake_engine, text
from ..support.scripted import PAUSE, eventually

REQUEST = GenerationRequest(prompt=TextPromptRequest("Once"), sampling=Sampling())


@pytest.fixture
def background(app):
    app.models.background.idle_seconds = 0
    return app.models.background


class OneLook(threading.Event):
    """Cancels a wait once it has looked at the model one time."""

    def is_set(self):
        was_set = super().is_set()
        self.set()
        return was_set


def is_lent(background):
    try:
        with background.lease(OneLook()):
            return True
    except Cancelled:
        return False


def ending_of(stream):
    return next(event for event in stream if isinstance(event, Done)).reason


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda app: app.pipeline.start(REQUEST),
        lambda app: app.models.lease().release(),
        lambda app: app.models.switch("beta").result(),
        lambda app: app.models.unload(),
        lambda app: app.models.close(),
    ],
    ids=["request", "lease", "switch", "unload", "shutdown"],
)
def test_anything_else_cancels_a_background_request(app, launcher, background, interrupt):
    launcher.first = [[PAUSE, "never"]]
    with background.lease(threading.Event()) as lease:
        stream = app.pipeline.start_in_background(REQUEST, lease).stream
        interrupt(app)
        assert lease.is_preempted
        assert ending_of(stream) == "cancelled"


def test_a_remote_request_gives_way_to_requests_but_not_to_counting(app, launcher, background):
    launcher.backends[-1].info = replace(launcher.info, uses_local_memory=False)
    with background.lease(threading.Event()) as lease:
        app.pipeline.preview(REQUEST)
        app.pipeline.start(replace(REQUEST, distribution_mode="if quick"))
        assert not lease.is_preempted
        app.pipeline.start(REQUEST)
        assert lease.is_preempted


def test_a_model_is_lent_only_while_nothing_else_has_it(app, background):
    with app.models.lease():
        assert not is_lent(background)
    with background.lease(threading.Event()):
        assert not is_lent(background)
    assert is_lent(background)
    background.idle_seconds = 3600
    assert not is_lent(background)


def test_reading_ahead_goes_first(app, launcher, background):
    launcher.backends[-1].info = replace(launcher.info, can_read_ahead=True)
    launcher.first = [[PAUSE]]
    stream = app.pipeline.read_ahead(REQUEST)
    assert not is_lent(background)
    launcher.resume.set()
    ending_of(stream)
    assert is_lent(background)


def test_background_work_neither_delays_an_idle_unload_nor_undoes_it(app, launcher, background):
    used_at = app.models.slot.current.used_at
    assert is_lent(background)
    assert app.models.slot.current.used_at == used_at
    with background.lease(threading.Event()) as lease:
        threading.Thread(target=app.models.unload_when_idle, args=[0.01], daemon=True).start()
        eventually(lambda: not app.models.status().alive)
        assert lease.is_preempted
    assert not is_lent(background)
    assert app.models.peek() is None
    assert len(launcher.backends) == 1


@pytest.mark.parametrize(("is_background", "cached_tokens"), [(True, 299), (False, 0)])
def test_a_chat_that_fills_the_prefix_cache_stays_there(is_background, cached_tokens):
    scheduler = Scheduler(fake_engine(FakeRunner(), cache_budget_bytes=PAGE_BYTES), parallel=4)
    chat = greedy(text(1, 300), 2)
    run(scheduler, chat)
    run(scheduler, greedy(text(2, 200), 2, is_background=is_background))
    assert run(scheduler, chat).usage.cached_tokens == cached_tokens


def cache_of(token, pages):
    cache = FakeCache()
    cache.extend([token] * pages * PAGE)
    return cache


def test_a_background_cache_evicts_no_other_and_is_the_first_to_shrink():
    caches = PrefixCache(FakeCache, budget_bytes=PAGE_BYTES)

    def cached_pages(token):
        return caches.cached_length("", [token] * 10 * PAGE) // PAGE

    caches.put("", cache_of(1, pages=4))
    caches.put("", cache_of(2, pages=4), is_background=True)
    caches.put("", cache_of(3, pages=4), is_background=True)
    assert [cached_pages(token) for token in (1, 2, 3)] == [4, 0, 4]
    caches.shrink()
    assert [cached_pages(token) for token in (1, 3)] == [4, 3]
    caches.put("", cache_of(4, pages=4))
    assert [cached_pages(token) for token in (1, 3, 4)] == [0, 3, 4]
