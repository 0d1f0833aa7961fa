"""A request for scoring, against transformers' logits."""

import numpy as np
import pytest
import torch
import transformers

from modules.callbacks import TokenScores
from modules.engine.core.scheduler import Scheduler
from modules.generation.scoring import windows
from modules.types import Scoring

from ..support import engines, tiny_models
from ..support.engines import Outcome, cold_logits, greedy, run

PROMPT = np.random.default_rng(0).integers(3, 259, 150).tolist()


@pytest.fixture(scope="module")
def engine(tiny_llama):
    return engines.load(tiny_llama)[0]


@pytest.fixture(scope="module")
def expected(tiny_llama):
    return log_softmax(transformers.AutoModelForCausalLM.from_pretrained(tiny_llama))


def log_softmax(model):
    """Row i is the distribution of PROMPT[i + 1]."""
    return torch.from_numpy(cold_logits(model, PROMPT)).log_softmax(-1).numpy()[:-1]


def scoring(first, prompt=PROMPT, top_count=7):
    return greedy(prompt, 1, scoring=Scoring(first, top_count))


def joined(outcome, field):
    chunks = [event for event in outcome.events if isinstance(event, TokenScores)]
    return np.concatenate([getattr(chunk, field) for chunk in chunks])


def own_logprobs(expected, first):
    return expected[range(len(expected)), PROMPT[1:]][first - 1 :]


@pytest.mark.parametrize("first", [1, 2, 65, 66, 149])
def test_each_token_from_the_first_on_is_scored_once(engine, expected, first):
    outcome = engines.run_cold(engine, scoring(first))
    assert joined(outcome, "ids").tolist() == PROMPT[first:]
    np.testing.assert_allclose(joined(outcome, "logprobs"), own_logprobs(expected, first), 1e-4)
    likeliest = -np.sort(-expected[first - 1 :])[:, :7]
    np.testing.assert_allclose(joined(outcome, "top_logprobs"), likeliest, 1e-4)
    assert joined(outcome, "top_ids")[:, 0].tolist() == expected[first - 1 :].argmax(1).tolist()
    assert outcome.usage.completion_tokens == 0


def test_only_what_comes_before_the_scored_tokens_is_taken_from_the_cache(engine, expected):
    scheduler = Scheduler(engine, parallel=1)
    run(scheduler, scoring(1))
    outcome = run(scheduler, scoring(100))
    assert outcome.usage.cached_tokens == 99
    np.testing.assert_allclose(joined(outcome, "logprobs"), own_logprobs(expected, 100), 1e-4)


def test_scoring_goes_on_after_a_preemption(engine, expected):
    scheduler = Scheduler(engine, parallel=1)
    outcome = Outcome()
    scheduler.add(1, scoring(10), outcome)
    scheduler.step()
    [sequence] = scheduler._admission.running
    scheduler._admission.remove(sequence, keep_cache=False)
    scheduler._admission.waiting.append(sequence)
    while scheduler.busy:
        scheduler.step()
    np.testing.assert_allclose(joined(outcome, "logprobs"), own_logprobs(expected, 10), 1e-4)


def test_a_reply_beside_it_is_unchanged(engine, expected):
    alone = engines.run_cold(engine, greedy(PROMPT[:20], 8))
    scored, reply = run(Scheduler(engine, parallel=2), scoring(1), greedy(PROMPT[:20], 8))
    assert reply.ids == alone.ids
    np.testing.assert_allclose(joined(scored, "logprobs"), own_logprobs(expected, 1), 1e-4)


def test_the_texts_add_up_to_the_prompt(engine):
    text = "Zoë 日本</s> end"
    outcome = engines.run_cold(engine, scoring(1, engine.tokenizer.encode(text, True)))
    assert "".join(joined(outcome, "texts")) == text


@pytest.mark.long
@pytest.mark.parametrize("architecture", ["gemma3_text", "lfm2", "openai-gpt"])
def test_models_whose_caches_forget_are_scored_too(architecture, tmp_path):
    model = tiny_models.build(architecture)
    engine, _ = engines.load(tiny_models.save(model, tmp_path))
    scheduler = Scheduler(engine, parallel=1)
    for first in (1, 100, 140):
        logprobs = joined(run(scheduler, scoring(first)), "logprobs")
        np.testing.assert_allclose(logprobs, own_logprobs(log_softmax(model), first), 1e-3)


@pytest.mark.parametrize(("length", "first"), [(16, 1), (17, 1), (100, 1), (100, 90), (20, 12)])
def test_windows_score_every_token_once_with_half_a_context_before_it(length, first):
    found = list(windows(length, first, context=16))
    scored = [index for _, begin, end in found for index in range(begin, end)]
    assert scored == list(range(first, length))
    assert all(end - start <= 16 for start, _, end in found)
    assert all(start == 0 or begin - start >= 8 for start, begin, _ in found)


def test_a_text_that_fills_the_context_is_one_window():
    assert list(windows(16, 1, context=16)) == [(0, 1, 16)]
