"""The requests of lm-eval's `local-completions`, read as it reads their answers."""

import numpy as np
import pytest
import torch
import transformers

from ..support.engines import cold_logits
from ..support.evaluating import InProcessLauncher

# As lm-eval 0.4.13 sends them, for multiple choice and for rolling log-likelihoods alike.
FIELDS = {"model": "any", "temperature": 0, "max_tokens": 1, "logprobs": 1, "seed": 1234}


@pytest.fixture
def app(make_app, tiny_llama):
    app = make_app(InProcessLauncher(), model=str(tiny_llama))
    app.load_first_model().result()
    return app


def test_a_batch_of_token_ids_gives_log_likelihoods_and_greedy_flags(api, tiny_llama):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_llama)
    context = [1, 50, 60, 70]
    likeliest, *_, unlikeliest = np.argsort(-cold_logits(model, context)[-1]).tolist()
    prompts = [[*context, likeliest], [*context, unlikeliest], [*context, *range(100, 200)]]
    answer = api.post("/completions", json={"prompt": prompts, "echo": True, **FIELDS}).json()
    greedy = []
    for choice in answer["choices"]:
        prompt = prompts[choice["index"]]
        rows = torch.from_numpy(cold_logits(model, prompt)).log_softmax(-1)
        expected = rows[range(len(context) - 1, len(prompt) - 1), prompt[len(context) :]]
        logprobs = choice["logprobs"]["token_logprobs"][len(context) : -1]
        tops = choice["logprobs"]["top_logprobs"][len(context) : -1]
        np.testing.assert_allclose(logprobs, expected, atol=1e-4)
        greedy.append(logprobs == [max(top.values()) for top in tops])
    assert greedy == [True, False, False]
