"""Scoring on llama.cpp, against transformers' logits for the same weights."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from modules.backends.llama_cpp import scoring
from modules.backends.llama_cpp.launcher import LlamaCppLauncher
from modules.callbacks import PromptLogprobs, Token, TokenScores, TokenStream
from modules.types import LoadOptions, Scoring

from ..support import tiny_models
from ..support.engines import cold_logits, greedy
from ..support.family_ggufs import write_gguf

pytestmark = pytest.mark.long

# Each byte is a token, so many tokens are parts of characters.
TEXT = "Zoë saw 日本</s> and 🔥."


@pytest.fixture(scope="module")
def model():
    return tiny_models.build("llama")


@pytest.fixture(scope="module")
def backend(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    launch = LlamaCppLauncher(LoadOptions(device="cpu", context_length=256, threads=1), folder)
    sizes = {"attention.head_count_kv": 2, "feed_forward_length": 96}
    file = write_gguf(model, folder / "tiny.gguf", **sizes)
    backend = launch(file, lambda _: None, threading.Event())
    yield backend
    backend.close()


def events_of(backend, request, kind):
    stream = TokenStream()
    backend.generate(request, stream.put)
    return [event for event in stream if isinstance(event, kind)]


def expected_for(model, tokens):
    return torch.from_numpy(cold_logits(model, tokens)).log_softmax(-1).numpy()[:-1]


@pytest.mark.parametrize("listed", [1000, 1], ids=["listed", "beyond the list"])
def test_every_token_is_scored_even_if_it_is_part_of_a_character(
    backend, model, monkeypatch, listed
):
    monkeypatch.setattr(scoring, "TOP_TOKENS", listed)
    tokens = backend.encode(TEXT, True)
    expected = expected_for(model, tokens)
    scores = events_of(backend, greedy(tokens, 1, scoring=Scoring(1, 5)), TokenScores)
    logprobs = [each.logprobs[0] for each in scores]
    np.testing.assert_allclose(logprobs, expected[range(len(expected)), tokens[1:]], atol=0.02)
    likeliest = [each.top_logprobs[0] for each in scores]
    np.testing.assert_allclose(likeliest, -np.sort(-expected)[:, :5], atol=0.02)
    assert "".join(each.texts[0] for each in scores) == TEXT[1:]


def test_a_prompt_that_fills_the_context_is_scored(backend):
    tokens = backend.encode("a" * 256, False)
    assert len(events_of(backend, greedy(tokens, 1, scoring=Scoring(250, 5)), TokenScores)) == 6


def test_a_prompts_logprobs_come_before_its_reply(backend, model):
    tokens = backend.encode(TEXT, True)
    request = greedy(tokens, 1, logprobs=True, top_logprobs=1, prompt_logprobs=True)
    request = replace(
        request, sampling=request.sampling.model_copy(update={"logit_bias": '"a": 99'})
    )
    *prompt, reply = events_of(backend, request, PromptLogprobs | Token)
    first, *rest = [token for event in prompt for token in event.tokens]
    expected = expected_for(model, tokens)
    assert first.probs == ()
    logprobs = np.log([token.probs[0].prob for token in rest])
    np.testing.assert_allclose(logprobs, expected[range(len(expected)), tokens[1:]], atol=0.02)
    assert {len(token.probs) for token in rest} == {2}
    assert reply.text == "a"
