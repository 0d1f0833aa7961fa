"""Saved caches in the engine: resuming, growing, damage, the budget, and reading ahead."""

import contextlib
import os
from dataclasses import replace

import numpy as np
import pytest

from modules.engine.core import scheduler as scheduler_module
from modules.engine.core.disk.disk_cache import DiskCache
from modules.engine.core.disk.files import CacheFiles
from modules.engine.core.disk.model_key import model_key
from modules.engine.core.scheduler import Scheduler
from modules.engine.core.snapshots import SNAPSHOT_MARGIN
from modules.engine.runners.base import StepInput
from modules.library import saved_caches
from modules.library.saved_caches import SavedCaches
from modules.types import DeviceConfig, LoadOptions, ModelInfo

from ..support import engines, families, tiny_models
from ..support.family_ggufs import write_gguf
from .test_static_runner import static_runner

TOKENS = np.random.default_rng(0).integers(3, 250, 3000).tolist()
FORGETFUL = ("gemma3", "qwen3.5")


def load(kind, folder):
    if kind in ("transformers", "static"):
        model = families.build("llama3")
        engine, _ = engines.load(tiny_models.save(model, folder))
        return replace(engine, runner=static_runner(model, 64)) if kind == "static" else engine
    model = families.build(kind, max_position_embeddings=4096)
    return engines.load(write_gguf(model, folder / "model.gguf", ["Q8_0"]))[0]


@pytest.fixture(scope="module", params=["llama3", *FORGETFUL, "static", "transformers"])
def any_engine(request, tmp_path_factory):
    return load(request.param, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return replace(load("llama3", tmp_path_factory.mktemp("model")), prompt_chunk=100)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_caches, "MIN_FREE_BYTES", 0)
    saved = SavedCaches(tmp_path / "caches", 10**9)
    for chat_id in "abc":
        saved.allow(chat_id)
    return saved


def started(engine, saved, key="model"):
    """Returns a scheduler with nothing in memory, as after a restart."""
    return Scheduler(engine, parallel=2, disk=DiskCache(saved, engine.runner, key))


def request(prompt, length=10, chat_id="a", **options):
    options = {"saves_cache": True, "ignore_eos": True, **options}
    return engines.greedy(prompt, length, chat_id=chat_id, **options)


def cached_after_restart(engine, saved, prompt, **options):
    task = request(prompt, saves_cache=False, **options)
    return engines.run(started(engine, saved), task).usage.cached_tokens


def test_a_resumed_cache_gives_the_logits_of_one_that_never_left_memory(any_engine, tmp_path):
    runner = any_engine.runner
    cache = runner.new_cache()
    for end in (70, 600, 700):
        if runner.needs_snapshots and cache.tokens:
            cache.snapshot()
        runner.run([StepInput(cache, TOKENS[len(cache.tokens) : end], 0)])
        files = CacheFiles(tmp_path / "cache")
        files.write(cache.tokens, runner.contents_of(cache), lambda size: True)
    size = sum(cache.memory().values())
    [expected] = runner.run([StepInput(cache, TOKENS[700:760], 60)])

    index = files.read_index()
    restored = runner.restore_cache(index.tokens, files.readers(index))
    assert sum(restored.memory().values()) <= size
    del cache
    [found] = runner.run([StepInput(restored, TOKENS[700:760], 60)])
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def test_follow_ups_and_retries_resume_after_a_restart(any_engine, saved):
    reply = engines.run(started(any_engine, saved), request(TOKENS[:600], 30))
    follow_up = TOKENS[:600] + reply.ids + TOKENS[900:920]
    without_the_reply = TOKENS[:596] + TOKENS[900:920]
    near_the_end = 600 - SNAPSHOT_MARGIN
    for prompt, least in [
        (follow_up, 629),
        (TOKENS[:600], near_the_end),
        (without_the_reply, near_the_end),
    ]:
        task = request(prompt, saves_cache=False)
        resumed = engines.run(started(any_engine, saved), task)
        assert resumed.usage.cached_tokens >= least
        assert resumed.ids == engines.run_cold(any_engine, task).ids


def test_a_retry_still_resumes_after_the_chat_was_opened_and_saved_again(any_engine, saved):
    reply = engines.run(started(any_engine, saved), request(TOKENS[:600], 30))
    opened = TOKENS[:600] + reply.ids + TOKENS[900:908]
    engines.run(started(any_engine, saved), request(opened, reads_ahead=True))
    retried = engines.run(started(any_engine, saved), request(TOKENS[:600], 30))
    assert retried.usage.cached_tokens >= 600 - SNAPSHOT_MARGIN
    assert retried.ids == reply.ids


@pytest.mark.parametrize("length", [64 + 5, 64 + 37])
def test_no_trace_of_a_trimmed_draft_is_saved(any_engine, length):
    runner = any_engine.runner

    def saved_after(draft):
        cache = runner.new_cache()
        runner.run([StepInput(cache, TOKENS[:length], 0)])
        cache.snapshot()
        runner.run([StepInput(cache, draft, 0)])
        cache.trim(length)
        return [block.read().tobytes() for block in runner.contents_of(cache)[length].values()]

    assert saved_after(TOKENS[1000:1060]) == saved_after(TOKENS[2000:2060])


def test_a_growing_chat_writes_only_its_new_pages(engine, saved):
    scheduler = started(engine, saved)
    reply = engines.run(scheduler, request(TOKENS[:300]))
    before = {path.name: path.stat().st_mtime_ns for path in saved.root.glob("*/*/0-*")}
    engines.run(scheduler, request(TOKENS[:300] + reply.ids + TOKENS[900:1000]))
    after = {path.name: path.stat().st_mtime_ns for path in saved.root.glob("*/*/0-*")}
    assert len(after) == 7
    assert len(before.items() & after.items()) == 4


def test_a_kill_in_a_long_prefill_keeps_what_was_read(engine, saved, monkeypatch):
    monkeypatch.setattr(scheduler_module, "SAVE_SECONDS", -1)
    scheduler = started(engine, saved)
    scheduler.add(1, request(TOKENS[:1000]), print)
    for _ in range(5):
        scheduler.step()
    assert cached_after_restart(engine, saved, TOKENS[:1000]) == 400


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def swap_with_the_first_page(path):
    path.write_bytes(next(path.parent.glob("0-0-*")).read_bytes())


@pytest.mark.parametrize("name", ["index", "0-2-*"])
@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        swap_with_the_first_page,
        lambda path: path.write_bytes(b""),
        lambda path: path.unlink(),
    ],
    ids=["flipped", "swapped", "emptied", "deleted"],
)
def test_a_damaged_cache_is_dropped_and_saved_anew(engine, saved, name, damage):
    first = engines.run(started(engine, saved), request(TOKENS[:300]))
    damage(next(saved.root.glob(f"*/*/{name}")))
    second = engines.run(started(engine, saved), request(TOKENS[:300]))
    assert second.usage.cached_tokens == 0
    assert second.ids == first.ids
    assert cached_after_restart(engine, saved, TOKENS[:300]) == 299


def test_a_cache_serves_only_its_chat_owner_and_model(engine, saved):
    engines.run(started(engine, saved), request(TOKENS[:300]))
    assert cached_after_restart(engine, saved, TOKENS[:300], chat_id="b") == 0
    assert cached_after_restart(engine, saved, TOKENS[:300], cache_scope="another") == 0
    other_model = engines.run(started(engine, saved, "other"), request(TOKENS[:300]))
    assert other_model.usage.cached_tokens == 0
    assert cached_after_restart(engine, saved, TOKENS[:300]) == 299


def test_the_key_changes_with_the_files_and_the_way_of_loading(tmp_path):
    weights = tmp_path / "model.gguf"
    weights.write_bytes(b"one")
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    (adapter / "adapter_model.safetensors").write_bytes(b"lora")
    info = ModelInfo(DeviceConfig("cpu", "float32"), 2048)
    first = model_key(weights, LoadOptions(), info, "F16")
    assert (
        model_key(weights, LoadOptions(threads=3), replace(info, context_length=9), "F16") == first
    )
    keys = {
        first,
        model_key(weights, LoadOptions(load_in_4bit=True), info, "F16"),
        model_key(weights, LoadOptions(loras=(str(adapter),)), info, "F16"),
        model_key(weights, LoadOptions(), ModelInfo(DeviceConfig("cpu", "float16"), 2048), "F16"),
        model_key(weights, LoadOptions(), info, "F32"),
    }
    weights.write_bytes(b"other")
    keys.add(model_key(weights, LoadOptions(), info, "F16"))
    assert len(keys) == 6


def test_the_chat_used_longest_ago_gives_way_within_the_budget(engine, saved):
    for chat_id, start in [("a", 0), ("b", 500)]:
        engines.run(started(engine, saved), request(TOKENS[start:][:300], chat_id=chat_id))
    saved = replace(saved, budget_bytes=saved.size() + 5000)
    assert cached_after_restart(engine, saved, TOKENS[:300]) == 299
    engines.run(started(engine, saved), request(TOKENS[1000:1300], chat_id="c"))
    assert cached_after_restart(engine, saved, TOKENS[500:800], chat_id="b") == 0

    # One that could never fit costs the others nothing.
    engines.run(started(engine, saved), request(TOKENS[1500:2500], chat_id="b"))
    assert saved.size() <= saved.budget_bytes
    assert cached_after_restart(engine, saved, TOKENS[:300]) == 299
    assert cached_after_restart(engine, saved, TOKENS[1000:1300], chat_id="c") == 299


def test_nothing_is_saved_on_a_nearly_full_disk_or_for_a_deleted_chat(engine, saved, monkeypatch):
    saved.delete("a")
    engines.run(started(engine, saved), request(TOKENS[:300]))
    monkeypatch.setattr(saved_caches, "MIN_FREE_BYTES", 2**60)
    reply = engines.run(started(engine, saved), request(TOKENS[:300], chat_id="b"))
    assert len(reply.ids) == 10
    assert saved.size() == 0


def test_a_save_that_is_under_way_cannot_outlive_its_chat(saved, monkeypatch):
    folder = saved.folder_of("a")
    remove_folder = os.rmdir

    def save_just_before(*arguments, **options):
        with contextlib.suppress(FileNotFoundError):
            (folder / "page").write_bytes(b"keys")
        remove_folder(*arguments, **options)

    monkeypatch.setattr(os, "rmdir", save_just_before)
    saved.delete("a")
    assert set(saved.root.iterdir()) == {saved.folder_of("b"), saved.folder_of("c")}


def reading_ahead(scheduler, prompt, steps):
    outcome = engines.Outcome()
    scheduler.add(1, request(prompt, reads_ahead=True), outcome)
    for _ in range(steps):
        scheduler.step()
    return outcome


def test_reading_ahead_waits_for_other_work_and_then_goes_on(engine, saved):
    scheduler = started(engine, saved)
    reading = reading_ahead(scheduler, TOKENS[:1000], steps=3)
    events_before = len(reading.events)
    other = engines.Outcome()
    scheduler.add(2, request(TOKENS[2000:2200], chat_id="b"), other)
    while not other.ended:
        scheduler.step()
    assert len(reading.events) == events_before

    steps = 0
    while scheduler.busy:
        scheduler.step()
        steps += 1
    assert steps == 7
    assert reading.events[-1].reason == "stop"
    assert reading.ids == []
    assert cached_after_restart(engine, saved, TOKENS[:1020]) == 1000


def test_a_message_takes_over_what_was_read_ahead(engine, saved):
    scheduler = started(engine, saved)
    reading = reading_ahead(scheduler, TOKENS[:1000], steps=3)
    reply = engines.run(scheduler, request(TOKENS[:1020]))
    assert reply.usage.cached_tokens == 300
    assert reading.events[-1].reason == "cancelled"
