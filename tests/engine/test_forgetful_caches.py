"""Windows and recurrent layers on the CPU kernels: what is dropped, and what snapshots restore."""

from dataclasses import replace

import numpy as np
import pytest

from modules.engine.core.scheduler import Scheduler
from modules.engine.core.snapshots import SNAPSHOT_MARGIN
from modules.engine.runners.base import StepInput

from ..support import engines, families
from ..support.family_ggufs import write_gguf

pytestmark = pytest.mark.usefixtures("usual_threads")

TOKENS = np.random.default_rng(0).integers(3, 250, 3000).tolist()


def load(family, folder):
    model = families.build(family, max_position_embeddings=4096)
    return engines.load(write_gguf(model, folder / "model.gguf", ["Q8_0"]))[0]


@pytest.fixture(scope="module", params=["gemma3", "qwen3.5"])
def engine(request, tmp_path_factory):
    return load(request.param, tmp_path_factory.mktemp("model"))


def test_a_window_stops_growing_and_memory_stays_within_the_estimate(tmp_path):
    runner = load("gemma3", tmp_path).runner
    cache = runner.new_cache()
    window_pages = []
    for start in range(0, len(TOKENS), 100):
        runner.run([StepInput(cache, TOKENS[start : start + 100], 0)])
        if start % 700 == 0:
            cache.snapshot()
        window_pages.append(len(cache.states[0].arrays()))
        assert sum(cache.memory().values()) <= runner.cache_bytes(len(cache.tokens))
    assert max(window_pages) <= 12
    assert len(cache.states[1].arrays()) == 3000 // 64 + 1


def test_follow_ups_and_retries_read_little_and_give_the_cold_text(engine):
    scheduler = Scheduler(engine, parallel=1)

    def cached_tokens(prompt, length=20):
        request = engines.greedy(prompt, length, ignore_eos=True)
        reply = engines.run(scheduler, request)
        assert reply.ids == engines.run_cold(engine, request).ids
        return reply.usage.cached_tokens

    # This reply is long enough to push the end of its prompt out of the windows.
    assert cached_tokens(TOKENS[:1500], length=700) == 0
    assert cached_tokens(TOKENS[:1500]) == 1500 - SNAPSHOT_MARGIN
    follow_up = TOKENS[:1496] + TOKENS[2000:2100]
    assert cached_tokens(follow_up) >= 1500 - SNAPSHOT_MARGIN
    assert cached_tokens(follow_up) >= len(follow_up) - SNAPSHOT_MARGIN
    # An edit far above every snapshot is read from the start.
    assert cached_tokens(TOKENS[:300] + TOKENS[2000:2020]) == 0


def test_typing_a_message_does_not_push_out_the_snapshot_before_it(engine):
    scheduler = Scheduler(engine, parallel=1)
    engines.run(scheduler, engines.greedy(TOKENS[:700], 1))
    for typed in range(740, 900, 40):
        engines.run(scheduler, engines.greedy(TOKENS[:typed], 1, reads_ahead=True))
    engines.run(scheduler, engines.greedy(TOKENS[:1400], 1))
    edited = engines.run(scheduler, engines.greedy(TOKENS[:710] + TOKENS[2000:2020], 1))
    assert edited.usage.cached_tokens >= 700 - SNAPSHOT_MARGIN


def test_blocks_that_do_not_fit_are_refused(engine):
    runner = engine.runner
    cache = runner.new_cache()
    runner.run([StepInput(cache, TOKENS[:1100], 0)])
    readers = {name: block.read for name, block in runner.contents_of(cache)[1100].items()}
    with pytest.raises(ValueError, match="the pages of its tokens"):
        runner.restore_cache(TOKENS[:1200], {1200: readers})
    cut = {name: read()[:-1].copy for name, read in readers.items()}
    with pytest.raises(ValueError, match="another model's"):
        runner.restore_cache(TOKENS[:1100], {1100: cut})


def test_the_text_is_the_same_alone_batched_and_drafted(engine, tmp_path):
    requests = [engines.greedy(TOKENS[n : n + 90] * 2, 40, ignore_eos=True) for n in (0, 500, 900)]
    plain = replace(engine, speculative_decoding=False)
    alone = [engines.run_cold(plain, request).ids for request in requests]
    drafted = replace(engine, draft_runner=load("gemma3", tmp_path).runner)
    for model in (engine, drafted):
        together = engines.run(Scheduler(model, parallel=3), *requests)
        assert [reply.ids for reply in together] == alone
