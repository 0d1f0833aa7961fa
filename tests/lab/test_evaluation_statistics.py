"""How an evaluation divides its text, and what it makes of the scores."""

import numpy as np
import pytest

from modules.lab.evaluation import report
from modules.lab.evaluation.corpus import Corpus, text_source
from modules.lab.evaluation.distributions import ENTRY, kl_divergence
from modules.lab.evaluation.estimates import Estimate, mean
from modules.lab.evaluation.labels import short_labeller
from modules.lab.evaluation.records import Evaluation, ModelResult


@pytest.mark.parametrize("text", ["word " * 500, "火" * 1000, " \n" * 200 + "x", "ab"])
def test_the_blocks_hold_every_byte_once(text):
    corpus = Corpus([text_source("a", text), text_source("b", text)])
    assert "".join(corpus.segments) == text * 2
    assert sum(corpus.block_bytes) == 2 * len(text.encode())
    assert min(corpus.block_bytes) > 0


def test_a_limit_is_shared_and_long_texts_get_what_short_ones_leave():
    texts = ["火" * 1000, "b" * 40, "c" * 1000]
    corpus = Corpus([text_source("text", text) for text in texts], max_tokens=100)
    assert [passage.text for passage in corpus.passages] == ["火" * 60, "b" * 40, "c" * 180]
    assert corpus.is_cut


def test_two_tokenizers_put_the_same_words_in_a_segment():
    corpus = Corpus([text_source("a", "x"), text_source("b", "word" + " word" * 99)])
    without_first = corpus.segments_of(1, [" word"] * 99)
    with_added_space = corpus.segments_of(1, [" wo", "rd"] * 100)
    assert with_added_space[2::2].tolist() == without_first.tolist()
    assert with_added_space[3::2].tolist() == without_first.tolist()


def test_the_interval_covers_the_true_mean_of_correlated_tokens():
    random = np.random.default_rng(0)
    # Each token shares most of its noise with its neighbours.
    noise = random.normal(size=(400, 2019)).cumsum(1)
    tokens = noise[:, 19:] - noise[:, :-19]
    estimates = [mean(row.reshape(20, -1).sum(1), [100] * 20) for row in tokens]
    assert 0.91 < np.mean([each.is_within_error for each in estimates]) < 0.98


def entries(**probs):
    return np.array([(ord(name), np.log(prob)) for name, prob in probs.items()], ENTRY)


def test_tokens_that_only_one_list_has_join_the_rest():
    p, q = np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.6, 0.2])
    divergence = kl_divergence(entries(a=0.5, b=0.3, c=0.1), entries(b=0.6, a=0.2, d=0.15))
    assert divergence == pytest.approx(np.sum(p * np.log(p / q)), 1e-5)


def test_a_distribution_does_not_diverge_from_itself():
    assert kl_divergence(entries(a=0.9, b=0.1), entries(a=0.9, b=0.1)) == 0


def findings_for(reference_loss, other_loss):
    count = len(reference_loss)
    results = [
        ModelResult(model=name, loss=loss, tokens=[10] * count)
        for name, loss in (("A", reference_loss), ("B", other_loss))
    ]
    evaluation = Evaluation(
        created_at=0, sources=(), block_bytes=[40] * count, models=("A", "B"), results=results
    )
    return report.findings(evaluation)


def test_a_small_steady_difference_is_real_however_much_the_text_varies():
    [finding] = findings_for([10, 50, 20, 90, 30], [11, 51.1, 20.9, 91, 31])
    assert finding == "B predicts the text worse than A, by 0.0361 ± 0.0032 bits per byte."


def test_an_unsteady_difference_is_within_the_error():
    [finding] = findings_for([10, 50, 20, 90, 30], [15, 46, 26, 87, 31])
    assert finding.endswith("which is within the error.")


def test_a_short_text_settles_nothing():
    [finding] = findings_for([10, 10], [90, 90])
    assert "too short for error bars" in finding


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(0.000512, 0.000041), "0.000512 ± 0.000041"),
        (Estimate(1234.56, 200), "1,234.6 ± 200.0"),
        (Estimate(0, 0), "0.0 ± 0.0"),
        (Estimate(0.0312, None), "0.0312"),
    ],
)
def test_a_figure_is_as_precise_as_its_margin(estimate, text):
    assert report.with_margin(estimate) == text


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["a/Llama-8B-Q4_0.gguf", "C:\\b\\Llama-8B-Q4_K_M.gguf"], ["Q4_0", "Q4_K_M"]),
        (["Llama-8B", "Llama-8B.gguf"], ["8B", "8B.gguf"]),
        (["a/model", "b/model"], ["a/model", "b/model"]),
        (["a/Llama-8B"], ["Llama-8B"]),
    ],
)
def test_short_names_still_tell_models_apart(names, labels):
    assert list(map(short_labeller(names), names)) == labels
