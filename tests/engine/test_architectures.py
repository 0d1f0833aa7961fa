"""Greedy output equals transformers' own `generate` in fp32, from real files on disk."""

import os
import shutil

import pytest
import torch
import transformers

from modules.engine.core.scheduler import Scheduler
from modules.errors import BrokenModel

from ..conftest import SMOLLM, hub_model
from ..support import engines, tiny_models

on_both_paths = pytest.mark.parametrize("device_config", engines.BOTH_PATHS, ids=str)


def random_prompt(length):
    return torch.randint(3, 250, (length,), generator=torch.Generator().manual_seed(1)).tolist()


@on_both_paths
@pytest.mark.parametrize("architecture", tiny_models.CONFIGS)
def test_greedy_output_and_follow_ups_match_generate(architecture, device_config, tmp_path):
    model = tiny_models.build(architecture)
    is_of_2023 = architecture in ("opt", "gptj", "mpt")
    save = tiny_models.save_as_bin_shards if is_of_2023 else tiny_models.save
    engine, _ = engines.load(save(model, tmp_path), device_config)
    scheduler = Scheduler(engine, parallel=1)

    def ask(prompt):
        reply = engines.run(scheduler, engines.greedy(prompt, 16, ignore_eos=True))
        assert reply.ids == engines.transformers_greedy(model, prompt, 16, min_new_tokens=16)
        return reply

    prompt = random_prompt(engine.prompt_chunk + 30)
    first = ask(prompt)
    follow_up = ask([*prompt, *first.ids, 7, 8, 9])
    edited = ask([*prompt[:100], 7, 8, 9])
    # On the kernels, the context length decides LongRoPE's factors. test_families.py has both.
    if architecture != "phi3" or not device_config.kernels:
        ask(prompt[:30])

    resumes = architecture not in ("mamba", "openai-gpt")
    assert follow_up.usage.cached_tokens == (len(prompt) + 15 if resumes else 0)
    rewinds = resumes and architecture != "lfm2"
    assert edited.usage.cached_tokens == (100 if rewinds else 0)


@pytest.mark.long
@pytest.mark.parametrize("device_config", [engines.CPU, engines.KERNELS], ids=str)
@pytest.mark.parametrize(
    ("hub_id", "text", "context"),
    [
        (SMOLLM, "<|im_start|>user\nWhat is a hearth?<|im_end|>\n<|im_start|>assistant\n", 8192),
        ("distilbert/distilgpt2", "The old lighthouse keeper said", 1024),
        ("google/flan-t5-small", "Translate to German: The house is wonderful.", 512),
    ],
)
def test_real_models_match_generate(hub_id, text, context, device_config):
    folder = hub_model(hub_id)
    engine, info = engines.load(folder, device_config)
    auto = (
        transformers.AutoModelForSeq2SeqLM
        if info.is_encoder_decoder
        else transformers.AutoModelForCausalLM
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.encode(text)
    expected = engines.transformers_greedy(
        auto.from_pretrained(folder, dtype=torch.float32), prompt, 24
    )

    assert engine.tokenizer.encode(text, add_special_tokens=True) == prompt
    scheduler = Scheduler(engine, parallel=1)
    for _ in ("cold", "again"):
        reply = engines.run(scheduler, engines.greedy(prompt, 24))
        assert reply.ids == expected
        assert reply.text == tokenizer.decode(expected, skip_special_tokens=True)
    assert reply.usage.cached_tokens == (0 if info.is_encoder_decoder else len(prompt) - 1)
    assert (info.context_length, info.notes) == (context, ())


def test_a_sentencepiece_file_is_enough_of_a_tokenizer(tmp_path):
    folder = shutil.copytree(hub_model("google/flan-t5-small"), tmp_path / "t5")
    (folder / "tokenizer.json").unlink()
    engine, _ = engines.load(folder)
    prompt = engine.tokenizer.encode("Translate to German: The house is wonderful.", True)
    assert engines.run_cold(engine, engines.greedy(prompt, 24)).text.startswith("Das Haus ist")


@pytest.mark.parametrize("declared_in", ["config.json", "generation_config.json"])
def test_every_declared_end_token_ends_a_reply(tmp_path, declared_in):
    model, prompt = tiny_models.build("llama"), random_prompt(9)
    expected = engines.transformers_greedy(model, prompt, 3)
    folder = tiny_models.save(model, tmp_path)
    tiny_models.edit_json(folder / declared_in, eos_token_id=[2, expected[-1]])
    reply = engines.run_cold(engines.load(folder)[0], engines.greedy(prompt, 20))
    assert (reply.ids, reply.events[-1].reason) == (expected, "stop")


def test_the_context_is_never_longer_than_the_model_reads(tiny_llama):
    assert engines.load(tiny_llama, context_length=100)[1].context_length == 100
    _, info = engines.load(tiny_llama, context_length=5000)
    assert info.context_length == 1024
    assert "The context is 1,024 tokens, the most that this model reads." in info.notes


REMOTE_CODE = """
import pathlib, transformers
pathlib.Path({marker!r}).touch()
class Config(transformers.LlamaConfig):
    model_type = "homemade"
class Model(transformers.LlamaForCausalLM):
    config_class = Config
"""


def with_remote_code(architecture, folder, **config):
    tiny_models.save(tiny_models.build(architecture), folder)
    marker = folder / "it-ran"
    (folder / "homemade.py").write_text(REMOTE_CODE.format(marker=str(marker)), encoding="utf-8")
    auto_map = {"AutoConfig": "homemade.Config", "AutoModelForCausalLM": "homemade.Model"}
    tiny_models.edit_json(folder / "config.json", auto_map=auto_map, **config)
    return marker


def test_mpt_loads_without_running_the_code_that_it_came_with(tmp_path):
    marker = with_remote_code("mpt", tmp_path)
    engine, _ = engines.load(tmp_path)
    assert len(engines.run_cold(engine, engines.greedy([5, 6], 3, ignore_eos=True)).ids) == 3
    assert not marker.exists()


def test_remote_code_runs_only_when_trusted(tmp_path, monkeypatch):
    modules_cache = str(tmp_path / "modules-cache")
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", modules_cache)
    marker = with_remote_code("llama", tmp_path, model_type="homemade")
    with pytest.raises(BrokenModel, match="--trust-remote-code"):
        engines.load(tmp_path)
    assert not marker.exists()

    engine, _ = engines.load(tmp_path, trust_remote_code=True)
    assert len(engines.run_cold(engine, engines.greedy([5, 6], 3, ignore_eos=True)).ids) == 3
    assert marker.exists()


def test_bin_weights_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "it-ran"),)

    folder = tiny_models.save_as_bin_shards(tiny_models.build("opt"), tmp_path)
    torch.save({"weight": MakesAFolder()}, folder / "pytorch_model-00001-of-00002.bin")
    with pytest.raises(BrokenModel, match="hold more than tensors"):
        engines.load(folder)
    assert not (tmp_path / "it-ran").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"num_hidden_layers": 3}, r"lack 9 of the tensors .* model\.layers\.2"),
        ({"intermediate_size": 128}, r"shapes .* config\.json"),
        ({"model_type": "quokka"}, "its architecture, quokka, is unknown"),
        ({"model_type": "vit"}, "not a kind of model that generates text"),
    ],
)
def test_a_config_that_does_not_fit_its_weights_is_refused(tiny_llama, tmp_path, config, message):
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    tiny_models.edit_json(folder / "config.json", **config)
    with pytest.raises(BrokenModel, match=message):
        engines.load(folder)
