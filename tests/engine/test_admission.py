"""The limit on the caches' memory, pre-emption, and errors that end a single request."""

import dataclasses
import random
import weakref

import pytest

from modules.callbacks import Done, Failed, Progress, PromptLogprobs
from modules.engine.core.admission import MEMORY_STAGE
from modules.engine.core.prefix_cache import PrefixCache
from modules.engine.core.scheduler import Scheduler
from modules.errors import GenerationFailed
from modules.params import Sampling
from modules.types import BackendRequest

from ..support import engines
from ..support.engines import Outcome, greedy, run, run_cold
from ..support.fake_runners import (
    PAGE_BYTES,
    FakeCache,
    FakeClock,
    FakeRunner,
    ForgetfulCache,
    agreeing,
    fake_engine,
    text,
)


def limited(pages, runner=None, parallel=4, **options):
    engine = fake_engine(runner or FakeRunner(), cache_limit_bytes=pages * PAGE_BYTES, **options)
    return Scheduler(engine, parallel)


def sampled(prompt, length, seed=1, **options):
    sampling = Sampling(max_new_tokens=length, seed=seed, repetition_penalty=1.1)
    return BackendRequest(prompt, sampling, ignore_eos=True, **options)


def alone(task):
    return run_cold(fake_engine(FakeRunner()), task)


def stages(reply):
    return [event.stage for event in reply.events if isinstance(event, Progress)]


def start(scheduler, *tasks):
    replies = [Outcome() for _ in tasks]
    for request_id, (task, reply) in enumerate(zip(tasks, replies, strict=True)):
        scheduler.add(request_id, task, reply)
    return replies


def step_until(scheduler, condition):
    for _ in range(1000):
        if condition():
            return
        scheduler.step()
    raise AssertionError("it did not happen in 1000 steps")


def test_a_request_that_does_not_fit_waits_and_says_why():
    scheduler = limited(pages=5)
    first, second = start(scheduler, greedy(text(1, 150), 5), greedy(text(2, 150), 5))
    step_until(scheduler, lambda: first.ended)
    assert second.events == [Progress(MEMORY_STAGE)]
    step_until(scheduler, lambda: second.ended)
    assert len(second.ids) == 5


def test_a_request_that_waits_for_memory_is_not_overtaken():
    scheduler = limited(pages=5)
    tasks = [greedy(text(1, 150), 9), greedy(text(2, 150), 5), greedy(text(3, 9), 1)]
    first, _, small = start(scheduler, *tasks)
    step_until(scheduler, lambda: first.ended)
    assert small.events == [Progress("Number 2 in the queue")]


def test_cancelling_a_request_that_waits_for_memory_lets_the_next_one_in():
    scheduler = limited(pages=5)
    tasks = [greedy(text(1, 150), 20), greedy(text(2, 150), 5), greedy(text(3, 9), 1)]
    first, _, small = start(scheduler, *tasks)
    scheduler.step()
    scheduler.cancel(1)
    step_until(scheduler, lambda: small.ended)
    assert not first.ended


def test_a_lone_request_runs_however_large_it_is():
    task = sampled(text(1, 300), 70)
    assert run(limited(pages=1), task).ids == alone(task).ids


def test_caches_of_unknown_size_have_no_limit():
    runner = FakeRunner()
    runner.cache_bytes = lambda length: 0
    replies = run(limited(1, runner), greedy(text(1, 150), 5), greedy(text(2, 150), 5))
    assert MEMORY_STAGE not in stages(replies[1])


def test_replies_that_share_a_prompt_count_its_pages_once():
    replies = run(limited(pages=8), *[sampled(text(1, 330), 20, seed) for seed in range(3)])
    assert [MEMORY_STAGE in stages(reply) for reply in replies] == [False] * 3


def test_idle_caches_give_way_first_and_only_as_far_as_needed():
    scheduler = limited(pages=9)
    run(scheduler, greedy(text(1, 380), 1))
    replies = run(scheduler, greedy(text(2, 100), 5), greedy(text(3, 100), 5))
    assert MEMORY_STAGE not in stages(replies[1])
    assert 200 < run(scheduler, greedy(text(1, 380), 1)).usage.cached_tokens <= 5 * 64


@pytest.mark.parametrize("max_rollback", [None, 0], ids=["plain", "forgetful"])
def test_the_youngest_is_pre_empted_and_goes_on_with_the_same_reply(max_rollback):
    runner = FakeRunner(max_rollback=max_rollback)
    scheduler = limited(9 if runner.needs_snapshots else 6, runner)
    forced = tuple(text(2, 100)[-3:])
    tasks = [sampled(text(1, 100), 150), sampled(text(2, 100), 150, forced_tokens=forced)]
    older, younger = start(scheduler, *tasks)
    step_until(scheduler, lambda: MEMORY_STAGE in stages(younger))
    assert 50 < len(younger.ids) < 150
    step_until(scheduler, lambda: younger.ended)
    assert MEMORY_STAGE not in stages(older)
    assert older.ids == alone(tasks[0]).ids
    assert younger.text == alone(tasks[1]).text
    assert younger.usage == alone(tasks[1]).usage


def test_a_pre_empted_reply_can_be_cancelled():
    scheduler = limited(pages=4)
    _, younger = start(scheduler, sampled(text(1, 100), 150), sampled(text(2, 100), 150))
    step_until(scheduler, lambda: MEMORY_STAGE in stages(younger))
    scheduler.cancel(1)
    assert younger.events[-1].reason == "cancelled"
    assert younger.usage.completion_tokens == len(younger.ids) > 0


def test_a_pre_empted_prompt_is_scored_once():
    def scores(reply):
        events = [event for event in reply.events if isinstance(event, PromptLogprobs)]
        return [token for event in events for token in event.tokens]

    scheduler = limited(pages=5, prompt_chunk=20)
    scored = greedy(text(2, 200), 1, prompt_logprobs=True)
    _, younger = start(scheduler, greedy(text(1, 45), 30), scored)
    step_until(scheduler, lambda: MEMORY_STAGE in stages(younger))
    assert 0 < len(scores(younger)) < 200
    step_until(scheduler, lambda: younger.ended)
    assert scores(younger) == scores(alone(scored))


def test_memory_is_not_counted_for_every_token(monkeypatch):
    counts = []
    memory = FakeCache.memory
    monkeypatch.setattr(FakeCache, "memory", lambda cache: counts.append(1) or memory(cache))
    run(limited(pages=5), greedy(text(1, 50), 200), greedy(text(2, 290), 1))
    assert len(counts) < 40


@pytest.mark.parametrize("max_rollback", [None, 4], ids=["plain", "forgetful"])
@pytest.mark.parametrize("seed", range(3))
def test_any_traffic_stays_within_the_limit_with_the_same_replies(seed, max_rollback, monkeypatch):
    caches = weakref.WeakSet()
    initialise = FakeCache.__init__
    monkeypatch.setattr(FakeCache, "__init__", lambda cache: caches.add(cache) or initialise(cache))
    clock = FakeClock()
    options = {"clock": clock, "max_rollback": max_rollback}
    runner = FakeRunner(seconds=lambda rows: 1, **options)
    draft_runner = FakeRunner(agreeing(0.8), seconds=lambda rows: 0.05, **options)
    limit = (26 if max_rollback else 18) * PAGE_BYTES
    engine = fake_engine(runner, draft_runner=draft_runner, cache_limit_bytes=limit)
    scheduler = Scheduler(engine, 4, clock)
    rng = random.Random(seed)
    replies = []
    while len(replies) < 12 or scheduler.busy:
        if len(replies) < 12 and rng.random() < 0.3:
            prompt = text(0, rng.choice([0, 140])) + text(rng.randrange(4), rng.choice([30, 110]))
            replies.append((sampled(prompt, rng.randrange(1, 90), len(replies)), Outcome()))
            scheduler.add(len(replies), *replies[-1])
        if rng.random() < 0.03:
            scheduler.cancel(rng.randrange(12))
        scheduler.step()
        blocks = {key: size for cache in caches for key, size in cache.memory().items()}
        assert sum(blocks.values()) <= limit
    assert any(MEMORY_STAGE in stages(reply) for _, reply in replies)
    assert len(draft_runner.steps) > 20
    for task, reply in replies:
        assert isinstance(reply.events[-1], Done)
        assert reply.ids == alone(task).ids[: len(reply.ids)]


def test_snapshots_that_a_chat_replaces_stay_counted_while_an_idle_cache_holds_them(monkeypatch):
    caches = weakref.WeakSet()
    snapshot = ForgetfulCache.snapshot
    monkeypatch.setattr(
        ForgetfulCache, "snapshot", lambda cache, *_: caches.add(cache) or snapshot(cache)
    )
    limit = 4 * PAGE_BYTES
    scheduler = Scheduler(fake_engine(FakeRunner(max_rollback=0), cache_limit_bytes=limit), 1)
    prompt = []
    for turn in range(4):
        prompt += text(turn, 20)
        prompt += run(scheduler, greedy(prompt, 2)).ids
    [reply] = start(scheduler, greedy(prompt[:-8] + text(9, 30), 2))
    while not reply.ended:
        scheduler.step()
        blocks = {key: size for cache in caches for key, size in cache.memory().items()}
        assert sum(blocks.values()) <= limit


@pytest.mark.parametrize("device_config", engines.BOTH_PATHS, ids=str)
def test_a_real_runner_resumes_a_pre_empted_reply(tiny_llama, device_config, monkeypatch):
    engine, _ = engines.load(tiny_llama, device_config)
    tasks = [sampled(text(seed, 45), 20) for seed in (1, 2)]
    expected = [run_cold(engine, task).ids for task in tasks]
    monkeypatch.setattr(engine.runner, "cache_bytes", lambda length: length * 10**9)
    scheduler = Scheduler(dataclasses.replace(engine, cache_limit_bytes=150 * 10**9), 2)
    replies = run(scheduler, *tasks)
    assert MEMORY_STAGE in stages(replies[1])
    assert [reply.ids for reply in replies] == expected


def failing(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "reason"), [(KeyError("page"), "failed: 'page'"), (MemoryError(), "out of memory")]
)
def test_an_error_in_admission_ends_only_that_request(error, reason, monkeypatch):
    scheduler = Scheduler(fake_engine(FakeRunner()), parallel=2)
    [running] = start(scheduler, greedy(text(1, 10), 5))
    scheduler.step()
    monkeypatch.setattr(PrefixCache, "take", failing(error))
    refused = Outcome()
    scheduler.add(1, greedy(text(2, 10), 5), refused)
    step_until(scheduler, lambda: not scheduler.busy)
    assert reason in str(refused.events[-1].error)
    assert len(running.ids) == 5


def test_an_error_in_adding_a_request_ends_it(monkeypatch):
    scheduler = Scheduler(fake_engine(FakeRunner()), parallel=1)
    monkeypatch.setattr(PrefixCache, "cached_length", failing(ValueError("no such scope")))
    [reply] = start(scheduler, greedy(text(1, 10), 1, distribution_mode="always"))
    assert "no such scope" in str(reply.events[-1].error)
    assert not scheduler.busy


def test_an_error_in_cancelling_ends_only_that_request(monkeypatch):
    scheduler = Scheduler(fake_engine(FakeRunner()), parallel=2)
    cancelled, other = start(scheduler, greedy(text(1, 10), 5), greedy(text(2, 10), 5))
    scheduler.step()
    with monkeypatch.context() as patch:
        patch.setattr(PrefixCache, "put", failing(ValueError("no room")))
        scheduler.cancel(0)
    step_until(scheduler, lambda: not scheduler.busy)
    assert "no room" in str(cancelled.events[-1].error)
    assert len(other.ids) == 5


def test_a_pre_empted_reply_survives_a_failed_step():
    scheduler = limited(pages=4)
    task = sampled(text(2, 100), 40)
    older, younger = start(scheduler, sampled(text(1, 100), 40), task)
    step_until(scheduler, lambda: MEMORY_STAGE in stages(younger))
    scheduler.abort_all(GenerationFailed("crashed"))
    step_until(scheduler, lambda: younger.ended)
    assert isinstance(older.events[-1], Failed)
    assert younger.ids == alone(task).ids
