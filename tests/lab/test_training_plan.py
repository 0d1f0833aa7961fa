"""Devices, memory, and models that cannot be trained."""

from dataclasses import replace
from types import SimpleNamespace

import gguf
import pytest

from modules.engine.device import Machine
from modules.engine.training.messages import ModelFacts
from modules.engine.training.model_facts import training_device
from modules.engine.training.worker import user_error
from modules.errors import BadInput
from modules.lab.training import memory_plan
from modules.lab.training.estimates import BatchSize, Strategy
from modules.lab.training.memory_plan import MemoryPlanner
from modules.lab.training.plan import TrainingSettings
from modules.lab.training.trainable import trainable_folder
from modules.types import DeviceConfig, LoadOptions, ModelInfo

from ..support import tiny_models
from ..support.scripted import model_folder

BATCH = BatchSize(tokens=2048, learnt=1024, length=2048)
LLAMA_8B = ModelFacts(
    ModelInfo(DeviceConfig("cuda", "bfloat16"), 131072),
    parameters=8_030_000_000,
    linear_parameters=6_980_000_000,
    active_parameters=6_980_000_000,
    width=4096,
    layers=32,
    heads=32,
    vocabulary_size=128256,
    adapted_features=2_621_440,
    activations=2_621_440,
    can_use_4_bits=True,
)


def planner(gigabytes, options=None, **changes):
    facts = replace(LLAMA_8B, **changes)
    return MemoryPlanner(facts, options or LoadOptions(), rank=16, room=gigabytes * 10**9)


@pytest.mark.parametrize(
    ("gigabytes", "strategy"),
    [
        (80, Strategy("bfloat16")),
        (24, Strategy("bfloat16", recomputes=True)),
        (12, Strategy("bfloat16", is_4_bit=True, recomputes=True)),
        (6, None),
    ],
)
def test_memory_is_saved_only_as_far_as_needed(gigabytes, strategy):
    assert planner(gigabytes).strategy(BATCH) == strategy


def test_4_bits_are_used_when_asked_for():
    assert planner(80, LoadOptions(load_in_4bit=True)).strategy(BATCH).is_4_bit


@pytest.mark.parametrize(
    ("gigabytes", "strategy"),
    [(17, Strategy("bfloat16")), (8, Strategy("bfloat16", True, True)), (4, None)],
)
def test_a_limit_on_gpu_memory_caps_only_the_weights(gigabytes, strategy):
    memory = replace(planner(80), weight_limit=gigabytes * 10**9)
    assert memory.strategy(BATCH) == strategy


def test_a_refusal_names_the_limit_on_gpu_memory():
    memory = replace(planner(80), weight_limit=4 * 10**9)
    assert "--gpu-memory allows only 4.0 GB of weights. Raise" in str(
        memory.refusal("Llama", BATCH)
    )


@pytest.mark.parametrize(
    ("device", "limits", "total"),
    [
        ("cuda", (5,), 10),
        ("cuda", (5, 3), 8),
        ("cuda", (5, 3, 9), 8),
        ("cuda", (), None),
        ("cpu", (5,), None),
    ],
)
def test_the_limits_of_two_gpus_add_up(monkeypatch, device, limits, total):
    gpus = [SimpleNamespace(maker=maker) for maker in ("NVIDIA", "Intel", "NVIDIA")]
    monkeypatch.setattr(memory_plan, "this_computer", lambda: SimpleNamespace(gpus=gpus))
    monkeypatch.setattr(memory_plan, "torch_gpu_maker", lambda: "NVIDIA")
    assert memory_plan.weight_limit_on(device, LoadOptions(gpu_memory=limits)) == total


ON_A_CPU = {"info": ModelInfo(DeviceConfig("cpu", "float32"), 8192), "can_use_4_bits": False}


@pytest.mark.parametrize(
    ("gigabytes", "changes", "remedy"),
    [
        (10, {}, "a maximum length of 512 tokens"),
        (12, {"can_use_4_bits": False}, "pip install bitsandbytes"),
        (24, ON_A_CPU, "--dtype bfloat16"),
        (4, {}, "a smaller model"),
    ],
)
def test_a_refusal_says_what_would_help(gigabytes, changes, remedy):
    memory = planner(gigabytes, **changes)
    assert memory.strategy(BATCH) is None
    assert remedy in str(memory.refusal("Llama", BATCH))


@pytest.mark.parametrize(
    ("device", "half_dtypes", "dtype"),
    [
        ("cuda", ("bfloat16", "float16"), "bfloat16"),
        ("cuda", ("float16",), "float16"),
        ("mps", ("bfloat16", "float16"), "bfloat16"),
        ("mps", ("float16",), "float32"),
        ("cpu", (), "float32"),
    ],
)
def test_training_avoids_fp16_where_it_can(device, half_dtypes, dtype):
    machine = Machine({device: half_dtypes, "cpu": ()})
    assert training_device(machine, LoadOptions()) == DeviceConfig(device, dtype)


def test_running_out_of_memory_is_explained():
    error = user_error(RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"))
    assert "lower maximum length" in str(error)


@pytest.mark.parametrize(
    "choice", [{"epochs": 0}, {"rank": 999}, {"learning_rate": float("nan")}, {"device": "tpu"}]
)
def test_settings_out_of_range_are_refused(choice):
    with pytest.raises(BadInput, match="must be"):
        TrainingSettings(**choice)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"general.source.huggingface.repository": "acme/Big-Chat"}, "Train acme/Big-Chat,"),
        (
            {"general.name": "Big Chat", "general.base_model.0.repo_url": "https://hub/acme/Big"},
            "Big Chat, whose base model is acme/Big",
        ),
        ({}, "Train the model that it was made from,"),
    ],
)
def test_a_gguf_file_says_what_to_train_in_its_place(tmp_path, fields, named):
    writer = gguf.GGUFWriter(tmp_path / "big.gguf", "llama")
    for key, value in fields.items():
        writer.add_string(key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    with pytest.raises(BadInput, match=named):
        trainable_folder("big.gguf", tmp_path / "big.gguf")


def test_a_gptq_checkpoint_names_its_original(tmp_path):
    folder = tmp_path / "big"
    model_folder(folder)
    tiny_models.edit_json(folder / "config.json", quantization_config={"quant_method": "gptq"})
    (folder / "README.md").write_text("---\nbase_model:\n- acme/Big\n---", encoding="utf-8")
    with pytest.raises(BadInput, match=r"GPTQ.*Train acme/Big,"):
        trainable_folder("big", folder)
