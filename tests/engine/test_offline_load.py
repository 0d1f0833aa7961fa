"""On CUDA, transformers would fetch kernels from the Hub and run them."""

import contextlib

import pytest
import torch
from safetensors.torch import load_file, save_file

from modules.library.models.fit_estimate import FreeMemory, estimate
from modules.library.models.metadata import read_metadata
from modules.types import LoadOptions
from modules.workers.client import WorkerClient

from ..support import families, tiny_models


def with_recurrent_layers(folder):
    return tiny_models.save(families.build("qwen3.5"), folder)


def in_mxfp4(folder):
    model = families.build("gpt-oss")
    saved = load_file(tiny_models.save(model, folder) / "model.safetensors")
    for name, weight in model.state_dict().items():
        if name.endswith("_proj"):
            experts, inputs, outputs = weight.shape
            groups = (experts, outputs, inputs // 32)
            saved[f"{name}_blocks"] = torch.randint(256, (*groups, 16), dtype=torch.uint8)
            saved[f"{name}_scales"] = torch.full(groups, 122, dtype=torch.uint8)
            del saved[name]
    save_file(saved, folder / "model.safetensors")
    tiny_models.edit_json(folder / "config.json", quantization_config={"quant_method": "mxfp4"})
    return folder


def in_fp8(folder):
    saved = load_file(tiny_models.save(tiny_models.build("llama"), folder) / "model.safetensors")
    for name, weight in list(saved.items()):
        if name.endswith("_proj.weight"):
            saved[name] = weight.to(torch.float8_e4m3fn)
            saved[f"{name}_scale_inv"] = torch.ones(weight.shape[0] // 32, weight.shape[1] // 32)
    save_file(saved, folder / "model.safetensors")
    config = {"quant_method": "fp8", "weight_block_size": [32, 32]}
    tiny_models.edit_json(folder / "config.json", quantization_config=config)
    return folder


@pytest.mark.long
def test_a_load_on_cuda_makes_no_outside_request(tmp_path, monkeypatch):
    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    with contextlib.closing(WorkerClient("tests.support.offline_cuda", tmp_path)) as worker:
        for write in (with_recurrent_layers, in_mxfp4, in_fp8):
            folder = write(tmp_path / write.__name__)
            attempts, weight_bytes = worker.request(folder)
            assert attempts == [], write.__name__
            on_cuda = FreeMemory(10**10, 10**10)
            fit = estimate(read_metadata(folder), LoadOptions(dtype="float32"), on_cuda)
            assert weight_bytes == pytest.approx(fit.weights, rel=0.01), write.__name__
