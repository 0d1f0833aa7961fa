"""LoRA adapters, and bitsandbytes."""

import copy

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model

from modules.engine.runners.base import StepInput
from modules.engine.weights import quantisation
from modules.engine.weights.lora import with_adapters
from modules.errors import BrokenModel
from modules.generation.models.settings import ModelSettings
from modules.store.records import ChatSettings
from modules.types import DeviceConfig, LoadOptions

from ..support import engines, tiny_models
from ..support.chatting import Chatter
from ..support.gguf_making import smollm_lora
from ..support.scripted import eventually

TOKENS = list(range(5, 45))


def adapt(model, folder, targets):
    """Saves a random adapter, and returns the model with it as peft computes that."""
    config = LoraConfig(r=4, lora_alpha=1, target_modules=targets, init_lora_weights=False)
    adapted = get_peft_model(copy.deepcopy(model), config)
    adapted.save_pretrained(folder)
    return adapted.merge_and_unload()


@pytest.mark.parametrize("device_config", engines.BOTH_PATHS, ids=str)
def test_two_adapters_give_pefts_logits(tmp_path, device_config):
    base = tiny_models.save(tiny_models.build("llama").bfloat16(), tmp_path / "base")
    plain = tiny_models.build("llama").bfloat16().float()
    plain.model.rotary_emb = tiny_models.build("llama").model.rotary_emb
    both = adapt(adapt(plain, tmp_path / "a", ["q_proj", "v_proj"]), tmp_path / "b", ["up_proj"])
    loras = (str(tmp_path / "a"), str(tmp_path / "b"))
    engine, info = engines.load(base, device_config, loras=loras)
    [logits] = engine.runner.run([StepInput(engine.runner.new_cache(), TOKENS, len(TOKENS))])
    expected = engines.cold_logits(both, TOKENS)
    effect = np.abs(expected - engines.cold_logits(plain, TOKENS)).max()
    assert np.abs(logits - expected).max() < effect / 30
    assert (info.method == "the fused step") == device_config.kernels


def test_an_adapter_that_is_not_merged_computes_the_same(tmp_path):
    expected = adapt(model := tiny_models.build("llama"), tmp_path, ["q_proj"])
    unmerged = with_adapters(model, [str(tmp_path)], merge=False)
    logits = (engines.cold_logits(each, TOKENS) for each in (unmerged, expected))
    np.testing.assert_allclose(*logits, atol=1e-4)


@pytest.mark.parametrize(
    ("other", "target"),
    [
        ({"hidden_size": 32}, "q_proj"),
        ({"num_hidden_layers": 1}, "q_proj"),
        ({"num_hidden_layers": 3}, "q_proj"),
        (None, "c_attn"),
    ],
)
def test_another_models_adapter_is_refused(tiny_llama, tmp_path, other, target):
    model = tiny_models.build("llama", **other) if other else tiny_models.build("gpt2")
    adapt(model, tmp_path / "foreign", [target])
    with pytest.raises(BrokenModel, match="the LoRA foreign does not fit"):
        engines.load(tiny_llama, loras=(str(tmp_path / "foreign"),))


@pytest.mark.long
def test_a_gguf_adapter_comes_and_goes_with_the_settings(make_app, smollm_gguf, tmp_path):
    smollm_lora(tmp_path / "data" / "loras" / "noise.gguf")
    app = make_app(model=str(smollm_gguf), load=LoadOptions(loader="llama.cpp"))
    app.load_first_model().result()
    settings = ChatSettings(sampling={"temperature": 0, "max_new_tokens": 12})

    def knows_paris(*loras):
        app.model_service.save_settings(smollm_gguf.name, ModelSettings(loras=loras))
        eventually(lambda: app.models.status().ready)
        return "Paris" in Chatter(app, settings=settings).send("The capital of France?").texts[-1]

    assert (knows_paris("noise.gguf"), knows_paris()) == (False, True)


def test_bitsandbytes_is_for_cuda_and_says_how_to_get_it(monkeypatch):
    options, cuda = LoadOptions(load_in_4bit=True), DeviceConfig("cuda", "bfloat16")
    assert quantisation.loading_arguments(options, engines.KERNELS) == {}
    assert "needs CUDA" in quantisation.notes(options, engines.KERNELS)[0]
    monkeypatch.setattr(quantisation, "find_spec", lambda name: None)
    with pytest.raises(BrokenModel, match="pip install bitsandbytes"):
        quantisation.loading_arguments(options, cuda)
    monkeypatch.setattr(quantisation, "find_spec", lambda name: True)
    [config] = quantisation.loading_arguments(options, cuda).values()
    assert (config.load_in_4bit, config.bnb_4bit_compute_dtype) == (True, torch.bfloat16)
