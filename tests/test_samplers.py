import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from modules.engine.samplers import TokenPicker, survivors
from modules.errors import BadInput, GenerationFailed
from modules.params import PARAMS, Sampling, parse_sampling

LOGITS = np.random.default_rng(0).normal(0, 3, 2000).astype(np.float32)
HISTORY = [int(LOGITS.argmax()), int(LOGITS.argmin()), 5, 5, 9]
PROCESSORS = {
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}


def probabilities(logits, sampling):
    tokens = survivors(logits, sampling, HISTORY)
    result = np.zeros(len(logits))
    result[slice(None) if tokens.ids is None else tokens.ids] = tokens.weights()
    return result / result.sum()


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"temperature": 0.6},
        {"top_k": 17},
        {"top_p": 0.0},
        {"top_p": 0.5},
        {"top_p": 0.9995},
        {"temperature": 0.2, "top_p": 0.999},
        {"min_p": 0.02},
        {"repetition_penalty": 1.4},
        {"repetition_penalty": 1.2, "temperature": 1.5, "top_k": 90, "top_p": 0.9, "min_p": 0.05},
    ],
    ids=str,
)
def test_the_chain_agrees_with_transformers(values):
    scores = torch.tensor(LOGITS)[None]
    for name, value in values.items():
        scores = PROCESSORS[name](value)(torch.tensor([HISTORY]), scores)
    expected = scores.softmax(-1)[0].numpy()
    actual = probabilities(LOGITS, Sampling(**values))
    np.testing.assert_array_equal(actual > 0, expected > 0)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("values", [{"temperature": 2, "top_k": 5}, {}], ids=str)
def test_draws_follow_the_probabilities(values):
    sampling = Sampling(seed=1, **values)
    picker = TokenPicker(sampling)
    counts = np.bincount([picker.pick(LOGITS, HISTORY) for _ in range(8000)], minlength=len(LOGITS))
    np.testing.assert_allclose(counts / 8000, probabilities(LOGITS, sampling), atol=0.02)


def test_temperature_zero_is_greedy():
    picks = {TokenPicker(Sampling(temperature=0, seed=s)).pick(LOGITS, []) for s in range(20)}
    assert picks == {LOGITS.argmax()}


def test_a_banned_token_is_never_picked():
    best, second = np.argsort(-LOGITS)[:2]
    assert TokenPicker(Sampling(temperature=0, seed=0)).pick(LOGITS, [], [best]) == second


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_broken_logits_suggest_another_dtype(value):
    logits = LOGITS.copy()
    logits[7] = value
    with pytest.raises(GenerationFailed, match="--dtype"):
        TokenPicker(Sampling(seed=0)).pick(logits, [])


def valid_values(param):
    if param.whole:
        return st.integers(max(param.low, 0), param.high)
    return st.floats(param.low, param.high)


@given(
    st.fixed_dictionaries(
        {"seed": st.just(0)},
        optional={n: valid_values(p) for n, p in PARAMS.items() if n != "seed"},
    ),
    st.lists(st.floats(-1000, 1000, width=32) | st.just(-np.inf), min_size=1, max_size=30),
)
def test_any_valid_settings_pick_a_possible_token(values, others):
    logits = np.array([0, *others], np.float32)
    with np.errstate(invalid="raise", over="raise"):
        assert np.isfinite(logits[TokenPicker(Sampling(**values)).pick(logits, [0, 1])])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("temperature", float("nan"), "temperature must be a number from 0 to 100."),
        ("top_k", 1.5, "top_k must be a whole number from 0 to 1000000."),
        ("top_p", "most", "top_p must be a number from 0 to 1."),
        ("flavour", 1, "flavour is not a sampling parameter."),
    ],
)
def test_a_bad_value_is_named_with_its_range(name, value, message):
    with pytest.raises(BadInput) as refusal:
        parse_sampling({name: value})
    assert (str(refusal.value), refusal.value.field) == (message, name)
