import math

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from modules.engine.sampling import logprobs
from modules.engine.sampling.chain import CHAIN, SamplerChain
from modules.errors import BadInput, GenerationFailed
from modules.param_kinds import Number, Switch
from modules.params import PARAMS, SAMPLERS, Sampling, parse_sampling, without_effect

LOGITS = np.random.default_rng(0).normal(0, 3, 2000).astype(np.float32)
BEST, SECOND = np.argsort(-LOGITS)[:2].tolist()
HISTORY = [7, BEST, int(LOGITS.argmin()), 5, 5, 9, 7]
PROCESSORS = {
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "typical_p": transformers.TypicalLogitsWarper,
    "epsilon_cutoff": lambda value: transformers.EpsilonLogitsWarper(value / 10_000),
    "eta_cutoff": lambda value: transformers.EtaLogitsWarper(value / 10_000),
    "min_p": transformers.MinPLogitsWarper,
    "encoder_repetition_penalty": lambda value: (
        transformers.EncoderRepetitionPenaltyLogitsProcessor(value, torch.tensor([HISTORY]))
    ),
    "no_repeat_ngram_size": transformers.NoRepeatNGramLogitsProcessor,
}
# Small enough to work out by hand.
ODDS = [0.5, 0.25, 0.15, 0.06, 0.04]


class Letters:
    """Tokens 0, 1, 2 and so on are "a", "b", "c". Token 23 ends a line, and 24 the reply."""

    end_ids = frozenset([24])

    def encode_fragment(self, text):
        return [ord(letter) - ord("a") for letter in text]

    def piece(self, token):
        return "\n" if token == 23 else chr(ord("a") + token)


def picker(history=HISTORY, **values):
    return SamplerChain(Sampling(**{"seed": 0, **values}), Letters(), len(history))


def odds_after(logits, history=HISTORY, **values):
    each, logits = picker(history, **values), np.asarray(logits, np.float32)
    return each.apply(logits, each.make_input(history))[0].probs_of(np.arange(len(logits)))


def logits_after(logits, history, **values):
    each = picker(history, **values)
    return each.apply(np.asarray(logits, np.float32), each.make_input(history))[0].logits.tolist()


def normalised(weights):
    return pytest.approx(np.array(weights) / sum(weights), abs=1e-5)


def test_every_declared_sampler_is_built():
    assert CHAIN.keys() == SAMPLERS.keys()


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
        {"typical_p": 0.2},
        {"typical_p": 0.999},
        {"epsilon_cutoff": 9},
        {"epsilon_cutoff": 9999},
        {"eta_cutoff": 20},
        {"temperature": 3.0, "eta_cutoff": 200},
        {"repetition_penalty": 1.4},
        {"encoder_repetition_penalty": 1.3},
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 2},
        {"no_repeat_ngram_size": 3},
        {"repetition_penalty": 1.2, "temperature": 1.5, "top_k": 90, "top_p": 0.9, "min_p": 0.05},
        {
            "top_k": 90,
            "typical_p": 0.9,
            "encoder_repetition_penalty": 1.2,
            "no_repeat_ngram_size": 2,
        },
    ],
    ids=str,
)
def test_the_chain_agrees_with_transformers(values):
    scores = torch.tensor(LOGITS)[None]
    for name, value in values.items():
        scores = PROCESSORS[name](value)(torch.tensor([HISTORY]), scores)
    expected, actual = scores.softmax(-1)[0].numpy(), odds_after(LOGITS, **values)
    np.testing.assert_array_equal(actual > 0, expected > 0)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        # The floor is 0.5 * 0.5 ** 2 = 0.125.
        ({"top_a": 0.5}, 3),
        # Second differences 0.15, 0.01 and 0.07, so running shares 0.65, 0.70 and 1.
        ({"tfs": 0.6}, 1),
        ({"tfs": 0.68}, 2),
        ({"tfs": 0.95}, 3),
        # The logits' deviation is 1.03, and they lie 0.69, 1.20, 2.12 and 2.53 below the best.
        ({"top_n_sigma": 1}, 2),
        ({"top_n_sigma": 2.1}, 4),
        # Surprises of 1, 2, 2.7, 4.1 and 4.6 bits, against a first limit of 2 * tau.
        ({"mirostat_mode": 2, "mirostat_tau": 1.5}, 3),
        ({"mirostat_mode": 2, "mirostat_tau": 0}, 1),
    ],
    ids=str,
)
def test_worked_examples_of_cuts(values, kept):
    assert odds_after(np.log(ODDS), **values) == normalised(ODDS[:kept] + [0] * (5 - kept))


def test_worked_examples_of_shaping():
    # Odds of 3/4 and 1/4 have 0.811 of the most entropy that two can have.
    heat = 0.5 + (2 - 0.5) * 0.8113**2
    values = {
        "dynamic_temperature": True,
        "dynatemp_low": 0.5,
        "dynatemp_high": 2,
        "temperature": 9,
    }
    assert odds_after(np.log([3, 1]), **values, dynatemp_exponent=2) == normalised(
        [3 ** (1 / heat), 1]
    )
    assert logits_after([4, 3, 1], [], smoothing_factor=0.5) == [4, 3.5, -0.5]
    # With a curve of 3 the gap is cubed, and with 2 it is half squared and half cubed.
    assert logits_after([4, 3, 1], [], smoothing_factor=0.5, smoothing_curve=3) == [4, 3.5, -9.5]
    assert logits_after([4, 3, 1], [], smoothing_factor=0.5, smoothing_curve=2) == [4, 3.5, -5]
    # Distances from 0.3 of two widths, none, and two thirds of one.
    assert logits_after(np.log([0.9, 0.1]), [], adaptive_target=0.3) == pytest.approx(
        [5 - 40 / 3, 5 - 8 / 3]
    )
    assert logits_after(np.log([0.7, 0.3]), [], adaptive_target=0.3)[1] == pytest.approx(5)


def test_worked_examples_of_penalties():
    history, flat = [3, 0, 1, 1], [0] * 5
    assert logits_after(flat, history, presence_penalty=0.5) == [-0.5, -0.5, 0, -0.5, 0]
    assert logits_after(flat, history, frequency_penalty=0.5) == [-0.5, -1, 0, -0.5, 0]
    near = {"repetition_penalty_range": 3}
    assert logits_after(flat, history, presence_penalty=1, **near) == [-1, -1, 0, 0, 0]
    assert logits_after([2, -2, 2, 2], history, repetition_penalty=2, **near) == [1, -4, 2, 2]


@pytest.mark.parametrize(
    ("text", "values", "penalties"),
    [
        ("abcdab", {}, {"c": 1}),
        ("abcdabc", {}, {"d": 2}),
        ("abcdbceabc", {}, {"d": 2, "e": 1}),
        ("abcdb", {}, {}),
        ("abcdb", {"dry_allowed_length": 1}, {"c": 1}),
        ("aaaa", {}, {"a": 2}),
        ("abcdabc", {"dry_sequence_breakers": '"a"'}, {"d": 1}),
        ("abcdabc", {"dry_sequence_breakers": '"c"'}, {}),
        ("abcdabc", {"dry_sequence_breakers": '"d"'}, {}),
        ("abcdabc", {"repetition_penalty_range": 6}, {"d": 1}),
    ],
)
def test_dry_penalises_what_would_go_on_repeating(text, values, penalties):
    logits = logits_after(
        [0] * 5, Letters().encode_fragment(text), dry_multiplier=1, dry_base=2, **values
    )
    assert {
        letter: -logit for letter, logit in zip("abcde", logits, strict=True) if logit
    } == penalties


def draws(each, logits, count, history=HISTORY):
    logits = np.asarray(logits, np.float32)
    return [each.sample(logits, each.make_input(history)) for _ in range(count)]


def test_xtc_keeps_only_the_least_obvious_choice_but_spares_the_end_of_a_line():
    assert set(draws(picker(xtc_probability=1), np.log(ODDS), 300)) == {2, 3, 4}
    assert set(draws(picker(xtc_probability=1, xtc_threshold=0.3), np.log(ODDS), 300)) == {
        0,
        1,
        2,
        3,
        4,
    }
    assert 23 in draws(picker(xtc_probability=1), [0, *[-50] * 22, 1], 20)


def test_mirostat_holds_the_surprise_at_its_target():
    each, surprises = picker(mirostat_mode=2, mirostat_tau=3), []
    for _ in range(1500):
        left = each.apply(LOGITS, each.make_input([]))[0]
        surprises.append(-math.log2(left.probs_of(draws(each, LOGITS, 1))[0]))
    assert np.mean(surprises[300:]) == pytest.approx(3, abs=0.1)


def test_adaptive_p_steers_against_its_recent_picks():
    each = picker(adaptive_target=0.4, adaptive_decay=0.75)
    assert draws(each, [0], 1) == [0]
    assert each.make_input([]).state.average_prob == pytest.approx(0.75 * 0.4 + 0.25 * 1)
    # It now aims at 2 * 0.4 - 0.55.
    assert each.apply(np.log(np.float32([0.75, 0.25])), each.make_input([]))[0].logits[
        1
    ] == pytest.approx(5)


def test_the_order_counts():
    values = {"temperature": 3, "min_p": 0.2}
    first, last = [o ** (1 / 3) for o in ODDS], [o ** (1 / 3) for o in ODDS[:3]] + [0, 0]
    assert odds_after(np.log(ODDS), **values) == normalised(first)
    assert odds_after(np.log(ODDS), **values, temperature_last=True) == normalised(last)
    for order in (["min_p"], "min_p,temperature", "top_k\nmin_p\ntemperature"):
        assert odds_after(np.log(ODDS), **values, sampler_priority=order) == normalised(last)


def test_bias_and_bans_take_ids_and_texts():
    assert logits_after([0] * 4, [], logit_bias={"1": 2, "cd": -1, "999": 5}) == [0, 2, -1, -1]
    assert logits_after([0] * 4, [], logit_bias='1: 2, "cd": -1') == [0, 2, -1, -1]
    for history, left in [([0], [0, 2, 3]), ([2], [0, 2])]:
        probs = odds_after([0] * 4, history, custom_token_bans='1, "cd", 999')
        assert np.flatnonzero(probs).tolist() == left


@pytest.mark.parametrize("greedy", [{"temperature": 0}, {"do_sample": False}], ids=str)
def test_greedy_is_greedy_whatever_else_is_set(greedy):
    others = {
        "temperature_last": True,
        "xtc_probability": 1,
        "xtc_threshold": 0.01,
        "typical_p": 0.1,
    }
    assert set(draws(picker(**greedy, **others), LOGITS, 20)) == {BEST}
    assert draws(picker(**greedy, presence_penalty=50), LOGITS, 1) == [SECOND]


def test_a_reply_that_may_not_end_does_not():
    each, logits = picker(temperature=0), np.arange(25, dtype=np.float32)
    assert [each.sample(logits, each.make_input([], may_end)) for may_end in (True, False)] == [
        24,
        23,
    ]


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"temperature": 2, "top_k": 5},
        {"temperature": 0.7, "top_p": 0.9, "min_p": 0.05, "repetition_penalty": 1.1},
        {"xtc_probability": 0.4, "xtc_threshold": 0.03, "top_k": 12, "logit_bias": {"3": 9}},
    ],
    ids=str,
)
def test_the_chart_agrees_with_what_is_drawn(values):
    each, count = picker(**values), 10_000
    chart = logprobs.distribution(each, LOGITS, each.make_input(HISTORY), Letters())
    seen = np.bincount(draws(each, LOGITS, count), minlength=len(LOGITS)) / count
    for bar in chart.bars:
        assert abs(seen[bar.id] - bar.after) <= 4 * math.sqrt(bar.after * (1 - bar.after) / count)
        assert bar.before == pytest.approx(odds_after(LOGITS)[bar.id])
        assert bool(bar.cut_by) == (seen[bar.id] == 0)
    assert chart.survivors == (np.count_nonzero(seen) if values else len(LOGITS))


def test_the_chart_says_which_sampler_cut_each_token():
    each = picker(top_k=4, min_p=0.4, custom_token_bans="0")
    chart = logprobs.distribution(
        each, np.log(np.float32([*ODDS, 0.001])), each.make_input([]), Letters()
    )
    assert [bar.cut_by for bar in chart.bars] == ["bans", None, None, "min_p", "min_p", "top_k"]
    assert chart.cuts == (("bans", 5), ("top_k", 4), ("min_p", 2))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_broken_logits_suggest_another_dtype(value):
    with pytest.raises(GenerationFailed, match="--dtype"):
        draws(picker(), [0, value], 1)


def valid_values(param):
    if isinstance(param, Switch):
        return st.booleans()
    if param.whole:
        return st.integers(max(param.low, 0), min(param.high, 5)) | st.just(param.high)
    return st.floats(param.low, param.high) | st.floats(*param.slider)


IDS = st.integers(0, 32)
ANY_SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        **{n: valid_values(p) for n, p in PARAMS.items() if isinstance(p, Number | Switch)},
        "sampler_priority": st.permutations(list(SAMPLERS)),
        "custom_token_bans": st.lists(IDS),
        "logit_bias": st.dictionaries(IDS, st.floats(-100, 100)),
    },
)
IMPOSSIBLE = st.sampled_from([-np.inf, float(np.finfo(np.float32).min)])


@pytest.mark.long
@settings(max_examples=1500)
@given(
    ANY_SETTINGS,
    st.lists(st.floats(-1000, 1000, width=32) | st.just(0.0) | IMPOSSIBLE, max_size=30),
    st.lists(st.integers(0, 3) | IDS, min_size=1, max_size=60),
)
def test_any_valid_settings_leave_a_token_and_no_nan(values, others, history):
    logits, each = np.array([0, *others], np.float32), picker(history, **values)
    with np.errstate(invalid="raise", over="raise", divide="raise"):
        for _ in range(3):
            left = each.apply(logits, each.make_input(history))[0]
            assert len(left) >= 1 and np.isfinite(left.logits).all()
            assert logits[each.sample(logits, each.make_input(history))] >= -1000


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("temperature", float("nan"), "temperature must be a number from 0 to 100."),
        ("top_k", 1.5, "top_k must be a whole number from 0 to 1000000."),
        ("top_p", "most", "top_p must be a number from 0 to 1."),
        ("do_sample", "perhaps", "do_sample must be true or false."),
        ("custom_stopping_strings", "END, FIN", "custom_stopping_strings must be texts in quotes"),
        ("dry_sequence_breakers", [1], "dry_sequence_breakers must be texts in quotes"),
        ("custom_token_bans", "-1", "custom_token_bans must be token ids or texts"),
        ("custom_token_bans", '"\\ud800"', "custom_token_bans must be token ids or texts"),
        ("logit_bias", {"5": 101}, "logit_bias must be ids or texts with numbers from -100 to 100"),
        ("logit_bias", {"5": None}, "logit_bias must be ids or texts"),
        ("logit_bias", "5 3", "logit_bias must be ids or texts"),
        ("sampler_priority", ["top_z"], "sampler_priority must be a list of these: repetition_"),
        ("flavour", 1, "flavour is not a sampling parameter."),
    ],
)
def test_a_bad_value_is_named_with_what_it_must_be(name, value, message):
    with pytest.raises(BadInput) as refusal:
        parse_sampling({name: value})
    assert (str(refusal.value)[: len(message)], refusal.value.field) == (message, name)


def test_one_text_needs_no_quotes():
    assert Sampling(custom_stopping_strings="THE END").custom_stopping_strings == '"THE END"'


def test_what_is_not_built_is_reported_unless_it_is_neutral():
    neutral = {
        "num_beams": "1",
        "penalty_alpha": 0,
        "guidance_scale": 1.0,
        "early_stopping": "False",
    }
    assert without_effect({**neutral, "top_k": 3}) == ()
    asking = {"num_beams": 4, "penalty_alpha": "0.6", "guidance_scale": 1.5, "flavour": 0}
    assert without_effect(asking) == tuple(asking)
