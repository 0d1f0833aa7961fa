"""The `evaluate` command."""

import json
import math

import pytest
import torch
import transformers

from benchmarks import perplexity
from modules import app as app_module
from modules.cli import evaluate
from modules.errors import BadInput

from ..conftest import SMOLLM, hub_model
from ..support.evaluating import TEXT, InProcessLauncher, save_models


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("models"))


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(app_module, "BackendLauncher", lambda *_: InProcessLauncher())


@pytest.fixture
def run(folder, tmp_path, capsys):
    def run(*flags, data=TEXT[:300].encode()):  # noqa: B008
        file = tmp_path / "text.txt"
        if data is not None:
            file.write_bytes(data)
        common = ["--text", file, "--model-dir", folder, "--user-data-dir", tmp_path / "data"]
        status = evaluate.run([*map(str, (*common, *flags)), "--cpu", "--threads", "1"])
        return status, *capsys.readouterr()

    return run


@pytest.mark.long
def test_json_has_every_model_in_the_order_given(run, in_process, folder):
    models = ["--model", "far", "--model", "absent", f"--model={folder / 'exact'}"]
    status, out, err = run(*models, "--reference", folder / "exact", "--json")
    far, absent, exact = json.loads(out)
    assert status == 1
    assert far["reference"] == exact["model"] == str(folder / "exact")
    assert far["kl_divergence"] > 0
    assert exact["tokens"] == len(TEXT[:300].encode())
    assert absent["perplexity"] is None
    assert absent["error"] in err


@pytest.mark.long
def test_a_table_is_printed_for_people(run, in_process):
    status, out, _ = run("--model", "near", "--reference", "exact")
    headings, first, second, *_ = out.splitlines()
    assert status == 0
    assert "KL divergence" in headings
    assert first.startswith("exact (reference)")
    assert second.startswith("near")


@pytest.mark.long
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_clean_files_result(run, in_process, encoding):
    text = "Zoë lit the fire.\nIt was warm.\n"
    files = (text.encode(), text.replace("\n", "\r\n").encode(encoding))
    [clean], [saved] = (json.loads(run("--model", "exact", "--json", data=d)[1]) for d in files)
    assert saved["bits_per_byte"] == clean["bits_per_byte"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (None, "cannot be read"),
        (b"", "is empty"),
        (b" \n", "is empty"),
        (bytes(range(256)), "is not text"),
    ],
    ids=["missing", "empty", "blank", "binary"],
)
def test_a_bad_file_is_named_before_any_model_is_loaded(run, data, problem):
    with pytest.raises(BadInput, match=f"text.txt {problem}"):
        run("--model", "exact", data=data)


def test_a_single_token_cannot_be_scored(run, in_process):
    status, out, err = run("--model", "other", data=b"a")
    assert status == 1
    assert out == ""
    assert "single token" in err


@pytest.mark.long
def test_a_bf16_checkpoint_has_the_perplexity_of_transformers_in_fp32(run):
    path = hub_model(SMOLLM)
    text = perplexity.text(1)[:1000]
    ids = transformers.AutoTokenizer.from_pretrained(path)(text, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32)
    with torch.no_grad():
        expected = math.exp(model(ids, labels=ids).loss)
    [row] = json.loads(run("--model", path, "--json", data=text.encode())[1])
    assert row["perplexity"] == pytest.approx(expected, rel=1e-3)
    assert row["tokens"] == ids.shape[1] - 1
    assert row["decode_tokens_per_second"] > 0
