"""Evaluations of tiny models, against what transformers computes."""

import csv
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from modules.errors import BadInput, Busy, Cancelled, NotFound
from modules.lab.evaluation import report
from modules.lab.evaluation.corpus import Corpus, text_source
from modules.lab.evaluation.figures import plain_rows
from modules.owners import LOCAL_OWNER as ME
from modules.types import LoadOptions
from modules.ui.server import build_routes

from ..sharing.conftest import browser_at
from ..support import tiny_models
from ..support.chatting import stored_chat
from ..support.engines import cold_logits
from ..support.evaluating import TEXT, InProcessLauncher, save_models
from ..support.scripted import eventually

CHAT = ["Who lit the fire?", "Zoë lit the fire at 3.", "And the lamp?", "Zoë lit the lamp at 4."]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("models"))


@pytest.fixture
def launcher():
    return InProcessLauncher()


@pytest.fixture
def app(make_app, launcher, folder):
    return make_app(launcher, model_dirs=(folder,))


def start(app, names, text=TEXT):
    return app.evaluations.start(ME, names, Corpus([text_source("log", text)]))


def finished(app, job):
    job.future.result()
    return app.evaluations.records.get(ME, job.record_id)


def log_softmax(path, tokens):
    model = transformers.AutoModelForCausalLM.from_pretrained(path)
    return torch.from_numpy(cold_logits(model, tokens)).double().log_softmax(-1).numpy()[:-1]


def losses(path, tokens):
    return -log_softmax(path, tokens)[range(len(tokens) - 1), tokens[1:]]


def encode(path, text, add_special_tokens=True):
    tokenizer = transformers.AutoTokenizer.from_pretrained(path)
    return tokenizer.encode(text, add_special_tokens=add_special_tokens)


def test_the_figures_are_those_of_transformers(app, folder):
    job = start(app, ["exact", "far", "near", "other"])
    evaluation = finished(app, job)
    rows = {row["model"]: row for row in plain_rows(evaluation)}
    for name, row in rows.items():
        loss = losses(folder / name, encode(folder / name, TEXT))
        assert row["tokens"] == len(loss)
        assert row["perplexity"] == pytest.approx(math.exp(loss.mean()), 1e-5)
        bits = loss.sum() / math.log(2)
        assert row["bits_per_byte"] == pytest.approx(bits / len(TEXT.encode()), 1e-5)
        assert row["memory_bytes"] > 0
        assert row["prefill_tokens_per_second"] > 0

    tokens = encode(folder / "exact", TEXT)
    p, q = (log_softmax(folder / name, tokens) for name in ("exact", "far"))
    divergences = (np.exp(p) * (p - q)).sum(1)
    assert rows["far"]["kl_divergence"] == pytest.approx(divergences.mean(), 1e-3)
    assert rows["far"]["top_token_agreement"] == np.mean(p.argmax(1) == q.argmax(1))
    assert rows["near"]["difference_margin"] < rows["near"]["bits_per_byte_margin"] / 5
    assert rows["other"]["kl_divergence"] is None
    assert "Compare bits per byte" in rows["other"]["notes"]
    assert "near is closer to the reference than far" in " ".join(report.findings(evaluation))

    places = app.evaluations.disagreements_of(ME, job.record_id)
    assert places[0].divergence == pytest.approx(divergences.max(), 1e-3)
    assert (
        places[0].other.tokens[places[0].other.selected].probs[0].id
        == (tokens[divergences.argmax() + 1])
    )
    for place in places:
        shown = [
            each.given.lstrip("…") + "".join(token.text for token in each.tokens)
            for each in (place.reference, place.other)
        ]
        assert shown[0] in TEXT
        assert shown[0] == shown[1]


def test_a_text_longer_than_the_context_is_scored_in_windows(make_app, launcher, folder):
    app = make_app(launcher, model_dirs=(folder,), load=LoadOptions(context_length=64))
    text = TEXT[:85]
    [row] = plain_rows(finished(app, start(app, ["exact"], text)))
    tokens = encode(folder / "exact", text)
    last_window = [tokens[0], *tokens[-63:]]
    rest = losses(folder / "exact", last_window)[64 - len(tokens) :]
    expected = np.concatenate([losses(folder / "exact", tokens[:64]), rest])
    assert row["tokens"] == len(tokens) - 1
    assert row["perplexity"] == pytest.approx(math.exp(expected.mean()), 1e-5)
    assert "windows of 64 tokens" in row["notes"]


@pytest.mark.long
def test_a_chat_is_scored_on_its_replies_in_each_models_template(app, folder):
    source = app.evaluations.chat_source(ME, stored_chat(app.store, CHAT))
    job = app.evaluations.start(ME, ["exact", "other"], Corpus([source]))
    messages = [
        {"role": "assistant" if index % 2 else "user", "content": text}
        for index, text in enumerate(CHAT)
    ]
    size = len((CHAT[1] + CHAT[3]).encode())
    for row in plain_rows(finished(app, job)):
        path = folder / row["model"]
        tokenizer = transformers.AutoTokenizer.from_pretrained(path)
        total = 0
        for index in (1, 3):
            prompt = tokenizer.apply_chat_template(
                messages[:index], add_generation_prompt=True, tokenize=False
            )
            # The prompt's last space joins the reply's first word.
            first = len(encode(path, prompt.rstrip(" "), False))
            total += losses(path, encode(path, prompt + CHAT[index], False))[first - 1 :].sum()
        assert row["bytes"] == size
        assert row["bits_per_byte"] == pytest.approx(total / math.log(2) / size, 1e-5)


def test_a_chat_without_a_reply_is_refused(app):
    with pytest.raises(BadInput, match="“Lonely” has no reply to score"):
        app.evaluations.chat_source(ME, stored_chat(app.store, ["Hi"], "Lonely"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"has_token_ids": False}, "remote server"),
        ({"is_encoder_decoder": True}, "encoder-decoder"),
    ],
)
@pytest.mark.long
def test_a_model_that_cannot_be_scored_says_why_and_the_next_is_the_reference(app, change, reason):
    app.models.switch("other").result()
    backend = app.models.slot.current.backend
    backend.info = replace(backend.info, **change)
    rows = plain_rows(finished(app, start(app, ["other", "exact", "near"], TEXT[:100])))
    assert reason in rows[0]["error"]
    assert rows[0]["perplexity"] is None
    assert rows[2]["reference"] == "exact"
    assert rows[2]["kl_divergence"] > 0


@pytest.mark.long
def test_a_model_that_computes_nan_on_the_text_says_so(make_app, launcher, tmp_path):
    model = tiny_models.build("llama", tie_word_embeddings=False)
    [token] = tiny_models.byte_tokenizer().encode("%", add_special_tokens=False)
    model.get_input_embeddings().weight.data[token] = math.nan
    tiny_models.save(model, tmp_path / "models" / "broken")
    app = make_app(launcher, model_dirs=(tmp_path / "models",))
    [row] = plain_rows(finished(app, start(app, ["broken"], "100% sure")))
    assert "computes NaN" in row["error"]


@pytest.mark.long
def test_stop_keeps_the_finished_rows_and_brings_the_users_model_back(app, launcher):
    app.models.switch("other").result()
    launcher.held = {"near"}
    job = start(app, ["exact", "near", "far"], TEXT[:100])
    eventually(lambda: any(name == "near" for name, _ in launcher.requests))
    with pytest.raises(Busy, match="Stop it first"):
        app.evaluations.delete(ME, job.record_id)
    job.cancel()
    with pytest.raises(Cancelled, match="results so far are kept"):
        job.future.result()
    kept = app.evaluations.records.get(ME, job.record_id)
    assert [result.model for result in kept.results] == ["exact"]
    eventually(lambda: app.models.status().ready and app.models.status().name == "other")


@pytest.fixture
def adapted(app):
    """The user's model has an adapter that no saved setting names."""
    adapter = app.settings.user_data / "loras" / "style"
    adapter.mkdir(parents=True)
    (adapter / "adapter_config.json").touch()
    app.models.switch("exact", changes={"loras": ("style",)}).result()
    return app


@pytest.mark.parametrize("names", [["near"], ["near", "exact"]])
def test_the_users_model_comes_back_with_its_adapter(adapted, names):
    finished(adapted, start(adapted, names, "Zoë lit the fire."))
    with adapted.models.lease() as model:
        assert model.name == "exact"
    assert adapted.models.status().options.loras == ("style",)


def test_a_result_names_the_adapter_that_it_was_scored_with(adapted):
    evaluation = finished(adapted, start(adapted, ["exact"], "Zoë lit the fire."))
    assert "It was loaded with style." in evaluation.results[0].notes


@pytest.mark.long
def test_a_result_is_exported_and_deleted(app):
    corpus = Corpus([text_source("=SUM(A1)", TEXT[:300])])
    job = app.evaluations.start(ME, ["exact", "far"], corpus)
    expected = plain_rows(finished(app, job))
    page = browser_at(build_routes(app))
    path = f"/page/evaluations/{job.record_id}"
    rows = list(csv.DictReader(page.get(f"{path}/csv").content.decode("utf-8-sig").splitlines()))
    assert [float(row["perplexity"]) for row in rows] == [row["perplexity"] for row in expected]
    assert rows[0]["kl_divergence"] == ""
    assert rows[0]["sources"] == "'=SUM(A1)"
    assert page.get(f"{path}/disagreements/0").json()["other"]["model"] == "far"
    app.evaluations.delete(ME, job.record_id)
    with pytest.raises(NotFound):
        app.evaluations.records.get(ME, job.record_id)
    assert page.get(f"{path}/disagreements/0").status_code == 404
