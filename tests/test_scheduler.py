import dataclasses

import pytest

from modules.callbacks import Progress
from modules.engine.padded_batch import PaddedBatch
from modules.engine.runner import Feed
from modules.engine.scheduler import Scheduler

from .support import engines, tiny_models
from .support.engines import Outcome, greedy, run


@pytest.fixture(scope="module", params=engines.BOTH_PATHS, ids=str)
def engine(tiny_llama, request):
    return dataclasses.replace(engines.load(tiny_llama, request.param)[0], prompt_chunk=100)


def chat(first_token, length=100):
    return [first_token, *(3 + index * 7 % 250 for index in range(length - 1))]


def cached(scheduler, prompt, **options):
    return run(scheduler, greedy(prompt, 2, ignore_eos=True, **options)).usage.cached_tokens


def test_a_follow_up_evaluates_only_its_new_tokens(engine, monkeypatch):
    scheduler = Scheduler(engine, parallel=1)
    first = run(scheduler, greedy(chat(5), 8, ignore_eos=True))
    fed, real_run = [], engine.runner.run

    def recording_run(feeds):
        fed.extend(token for feed in feeds for token in feed.tokens)
        return real_run(feeds)

    monkeypatch.setattr(engine.runner, "run", recording_run)
    run(scheduler, greedy([*chat(5), *first.ids, 11, 12], 1))
    assert fed == [first.ids[-1], 11, 12]


def test_a_repeated_prompt_evaluates_its_last_token_again(engine):
    scheduler = Scheduler(engine, parallel=1)
    assert [cached(scheduler, chat(5)) for _ in range(3)] == [0, 99, 99]


def test_a_branch_does_not_cost_the_chat_that_it_came_from(engine):
    scheduler = Scheduler(engine, parallel=1)
    cached(scheduler, chat(5))
    assert cached(scheduler, [*chat(5)[:40], 9, 9, 9]) == 40
    assert cached(scheduler, chat(5)) == 99


def test_caches_are_not_shared_between_scopes(engine):
    scheduler = Scheduler(engine, parallel=1)
    assert [cached(scheduler, chat(5), cache_scope=s) for s in "aba"] == [0, 0, 99]


def test_the_least_recently_used_chat_leaves_the_cache_first(engine):
    cache = engine.runner.new_cache()
    engine.runner.run([Feed(cache, chat(5, 101), 1)])
    room_for_two = dataclasses.replace(
        engine, cache_budget_bytes=int(sum(cache.memory().values()) * 2.5)
    )
    scheduler = Scheduler(room_for_two, parallel=1)
    for first_token in (5, 6, 5, 7):
        cached(scheduler, chat(first_token))
    assert [cached(scheduler, chat(first_token)) for first_token in (5, 7, 6)] == [99, 99, 0]


def test_a_long_prompt_shows_progress_lets_others_speak_and_can_be_stopped(engine):
    scheduler, talking, reading = Scheduler(engine, parallel=2), Outcome(), Outcome()
    scheduler.add(1, greedy(chat(5, 10), 500, ignore_eos=True), talking)
    scheduler.step()
    scheduler.add(2, greedy(chat(6, 2 * engine.prompt_chunk), 5), reading)
    scheduler.step()
    scheduler.step()
    scheduler.cancel(2)
    assert len(talking.ids) >= 3
    assert [e.stage for e in reading.events if isinstance(e, Progress)] == [
        "Reading the prompt"
    ] * 2
    assert (reading.ids, reading.events[-1].reason) == ([], "cancelled")


def test_replies_are_the_same_together_as_alone(engine):
    tasks = [greedy(chat(5 + n, 10 + 90 * n), 12, ignore_eos=True) for n in range(5)]
    together = run(Scheduler(engine, parallel=3), *tasks)
    assert [reply.ids for reply in together] == [engines.run_cold(engine, t).ids for t in tasks]


def test_waiting_replies_hear_their_place_and_join_as_others_leave(engine):
    scheduler, replies = Scheduler(engine, parallel=1), [Outcome() for _ in range(3)]
    for call, reply in enumerate(replies):
        scheduler.add(call, greedy(chat(5 + call, 10), 3, ignore_eos=True), reply)
    while scheduler.busy:
        scheduler.step()
    heard = [[e.stage for e in reply.events if isinstance(e, Progress)] for reply in replies]
    assert heard[0] == []
    assert heard[2] == ["Number 2 in the queue", "Number 1 in the queue", "Reading the prompt"]


@pytest.mark.parametrize("architecture", ["llama", "opt", "gptj", "mpt", "gemma3_text"])
def test_through_torch_replies_share_one_forward_pass(architecture, tmp_path):
    engine, info = engines.load(tiny_models.save(tiny_models.build(architecture), tmp_path))
    tasks = [greedy(chat(5 + n, 10 + 9 * n), 12, ignore_eos=True) for n in range(3)]
    alone, batch_sizes = [engines.run_cold(engine, task).ids for task in tasks], []
    embedding = engine.runner.model.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    assert [reply.ids for reply in run(Scheduler(engine, parallel=3), *tasks)] == alone
    assert (info.notes, batch_sizes[3], len(batch_sizes) <= 3 + 11) == ((), 3, True)


def test_a_model_that_gets_a_padded_batch_wrong_takes_turns(tiny_llama, monkeypatch):
    inputs = PaddedBatch.inputs

    def without_the_mask(batch, device):
        return {**inputs(batch, device), "attention_mask": None}

    monkeypatch.setattr(PaddedBatch, "inputs", without_the_mask)
    engine, info = engines.load(tiny_llama)
    assert (engine.runner.can_batch, "take turns" in info.notes[0]) == (False, True)


def test_a_stream_of_short_prompts_does_not_starve_a_long_one(engine):
    scheduler, long, short = Scheduler(engine, parallel=4), Outcome(), []
    scheduler.add(-1, greedy(chat(4, 500), 1), long)
    for call in range(12):
        short.append(Outcome())
        scheduler.add(call, greedy(chat(5 + call), 1), short[-1])
        scheduler.step()
    assert (long.ended, short[0].ended) == (True, True)


def test_retries_that_share_pages_do_not_push_other_chats_out(tiny_llama):
    engine, _ = engines.load(tiny_llama, engines.KERNELS)
    budget = 1400 * engine.runner.new_cache().bytes_per_token
    scheduler = Scheduler(dataclasses.replace(engine, cache_budget_bytes=budget), parallel=1)
    cached(scheduler, chat(5, 300))
    for _ in range(4):
        run(scheduler, greedy(chat(6, 600), 30, ignore_eos=True))
    assert cached(scheduler, chat(5, 300)) == 299
