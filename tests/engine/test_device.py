import platform

import pytest
import torch

from modules.engine.device import Machine, device_configs, device_map
from modules.engine.weights import checkpoint
from modules.errors import BadInput
from modules.types import DeviceConfig, LoadOptions

from ..support import engines, tiny_models

MACHINES = {
    "new GPU": {"cuda": True, "bf16": True},
    "old GPU": {"cuda": True},
    "new Mac": {"mps": True, "macos": "15.1"},
    "old Mac": {"mps": True, "macos": "13.4"},
    "CPU only": {},
}


@pytest.fixture
def choices(monkeypatch):
    def choose(machine, stored="float32", **options):
        facts = MACHINES[machine]
        monkeypatch.setattr(torch.cuda, "is_available", lambda: facts.get("cuda", False))
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: facts.get("bf16", False))
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: facts.get("mps", False))
        monkeypatch.setattr(platform, "mac_ver", lambda: (facts.get("macos", ""), (), ""))
        return ", ".join(
            map(
                str,
                device_configs(
                    Machine.detect(), LoadOptions(**{"cpu_kernels": False, **options}), stored
                ),
            )
        )

    return choose


@pytest.mark.parametrize(
    ("machine", "stored", "expected"),
    [
        ("new GPU", "bfloat16", "CUDA · bf16, CUDA · fp16, CUDA · fp32, CPU · fp32"),
        ("new GPU", "float16", "CUDA · fp16, CUDA · bf16, CUDA · fp32, CPU · fp32"),
        ("old GPU", "bfloat16", "CUDA · fp16, CUDA · fp32, CPU · fp32"),
        ("new Mac", "float32", "MPS · bf16, MPS · fp16, MPS · fp32, CPU · fp32"),
        ("old Mac", "bfloat16", "MPS · fp16, MPS · fp32, CPU · fp32"),
        ("CPU only", "bfloat16", "CPU · fp32"),
    ],
)
def test_device_and_dtype_are_chosen_together(choices, machine, stored, expected):
    assert choices(machine, stored) == expected


def test_flags_override_the_choice(choices):
    assert choices("new GPU", device="cpu") == "CPU · fp32"
    assert choices("old Mac", device="mps") == "MPS · fp16, MPS · fp32"
    assert choices("new GPU", dtype="float32") == "CUDA · fp32, CPU · fp32"
    assert choices("CPU only", dtype="bfloat16") == "CPU · bf16"


def test_on_a_cpu_the_kernels_are_tried_before_torch(choices):
    assert choices("CPU only", cpu_kernels=True) == "CPU · fp32 kernels, CPU · fp32"


def test_a_missing_device_is_an_error_that_lists_the_others(choices):
    with pytest.raises(BadInput, match=r"set to CUDA, .* It finds: mps, cpu"):
        choices("new Mac", device="cuda")


def test_accelerate_places_the_model_on_cuda_only():
    assert device_map(DeviceConfig("cuda", "float16")) == "auto"
    assert device_map(DeviceConfig("mps", "float16")) == {"": "mps"}


def test_an_offloaded_model_gives_the_same_text_and_says_so(tmp_path, monkeypatch):
    model = tiny_models.build("mpt")
    spread = {
        "transformer.wte": "disk",
        "lm_head": "disk",
        "transformer.blocks.0": "cpu",
        "transformer.blocks.1": "disk",
        "transformer.norm_f": "cpu",
    }
    monkeypatch.setattr(checkpoint, "device_map", lambda device_config: spread)
    engine, info = engines.load(tiny_models.save_as_bin_shards(model, tmp_path))

    prompt = list(range(10, 30))
    reply = engines.run_cold(engine, engines.greedy(prompt, 12))
    assert reply.ids == engines.transformers_greedy(model, prompt, 12)
    assert "The model is spread over RAM, the disk. That is much slower." in info.notes
