"""Chooses the device and the dtype. No other module decides either."""

import platform
from dataclasses import dataclass
from typing import Self

import torch

from ..errors import BadInput
from ..memory import free_ram
from ..types import DeviceConfig, LoadOptions


@dataclass(frozen=True)
class Machine:
    """The devices that torch can use on this computer."""

    # Each usable device, best first, with the half-precision dtypes that it computes natively.
    half_dtypes: dict[str, tuple[str, ...]]

    @classmethod
    def detect(cls) -> Self:
        devices: dict[str, tuple[str, ...]] = {}
        if torch.cuda.is_available():
            devices["cuda"] = _half_dtypes(torch.cuda.is_bf16_supported(including_emulation=False))
        if torch.backends.mps.is_available():
            macos = int(platform.mac_ver()[0].partition(".")[0] or 0)
            devices["mps"] = _half_dtypes(has_bf16=macos >= 14)
        return cls({**devices, "cpu": ()})


def _half_dtypes(has_bf16: bool) -> tuple[str, ...]:
    return ("bfloat16", "float16") if has_bf16 else ("float16",)


def device_configs(machine: Machine, options: LoadOptions, stored_dtype: str) -> list[DeviceConfig]:
    """Returns the configurations to try, best first: every dtype of one device, then the next."""
    if options.device and options.device not in machine.half_dtypes:
        raise BadInput(
            f"its device is set to {options.device.upper()}, but torch {torch.__version__} finds "
            f"no such device here. It finds: {', '.join(machine.half_dtypes)}.",
            "device",
        )
    configs = []
    for device in [options.device] if options.device else machine.half_dtypes:
        # The dtype that the weights were saved in comes first: converting it can overflow.
        half_dtypes = sorted(machine.half_dtypes[device], key=lambda dtype: dtype != stored_dtype)
        dtypes = [options.dtype] if options.dtype else [*half_dtypes, "float32"]
        if device == "cpu" and options.cpu_kernels:
            configs.append(DeviceConfig(device, "float32", kernels=True))
        configs += [DeviceConfig(device, dtype) for dtype in dtypes]
    return configs


def device_map(device_config: DeviceConfig) -> str | dict[str, str]:
    """Returns the `device_map` for `from_pretrained`.

    On CUDA, accelerate fills the GPUs in turn and offloads the rest.
    """
    return "auto" if device_config.device == "cuda" else {"": device_config.device}


def max_memory(options: LoadOptions, device_config: DeviceConfig) -> dict[int | str, int] | None:
    """Returns the bytes that accelerate may fill on each device, or None for no limit."""
    if device_config.device != "cuda" or not (options.gpu_memory or options.cpu_memory):
        return None
    gpus = range(torch.cuda.device_count())
    limits = options.gpu_memory or tuple(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    if len(limits) == 1:  # a single limit applies to every GPU
        limits = limits * len(gpus)
    gpu_limits: dict[int | str, int] = dict(zip(gpus, limits, strict=False))
    return {**gpu_limits, "cpu": options.cpu_memory or free_ram()}


def input_device(model: torch.nn.Module) -> torch.device:
    """Returns the device on which the input embedding runs, where token ids must be put."""
    embedding = model.get_input_embeddings()  # type: ignore[operator]
    # Offloaded weights are on the meta device, and accelerate's hook knows where they run.
    hook = getattr(embedding, "_hf_hook", None)
    for part in getattr(hook, "hooks", [hook]):
        device = getattr(part, "execution_device", None)
        if device is not None:
            return torch.device(device)
    return torch.device(next(embedding.parameters()).device)
