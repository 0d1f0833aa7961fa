"""Finds the model settings that cannot work on this computer, without loading the model."""

import os
from collections.abc import Collection
from importlib.util import find_spec

from ... import memory
from ...errors import BadInput
from ...library.models.metadata import GGUF
from .loader_choice import cpu_reason
from .plan import Plan
from .settings import OPTION_NAMES


def require_workable(plan: Plan, flagged: Collection[str]) -> None:
    """Raises BadInput if a setting would have no effect here, or would make the model useless.

    `flagged` are the options that flags have set, which no setting can change.
    """
    if plan.metadata is None:
        return
    obstacles = {"threads": _threads_obstacle(plan)}
    if plan.metadata.format == GGUF:
        obstacles |= _gguf_obstacles(plan)
    else:
        key = "load_in_4bit" if plan.requested.load_in_4bit else "load_in_8bit"
        obstacles[key] = _quantisation_obstacle(plan)
    for option, obstacle in obstacles.items():
        if obstacle and option not in flagged:
            label = OPTION_NAMES[option].label
            raise BadInput(f"This choice of {label} cannot work here: {obstacle}.", option)


def _threads_obstacle(plan: Plan) -> str | None:
    most = os.cpu_count()
    if most and (plan.requested.threads or 0) > most:
        return f"this computer runs at most {most} at a time"
    return None


def _gguf_obstacles(plan: Plan) -> dict[str, str | None]:
    options = plan.requested
    option = "gpu_layers" if options.gpu_layers > 0 else "device"
    obstacles = {option: cpu_reason(plan.loader, options)}
    if plan.loader.name == "inglenook" and options.cache_type != "fp16":
        obstacles["cache_type"] = "only llama.cpp has a quantised KV cache"
    return obstacles


def _quantisation_obstacle(plan: Plan) -> str | None:
    options = plan.requested
    if not (options.load_in_4bit or options.load_in_8bit):
        return None
    device = options.device or memory.torch_gpu_device() or "cpu"
    if device == "cuda":
        if find_spec("bitsandbytes"):
            return None
        return "on a GPU it needs bitsandbytes, which `pip install bitsandbytes` adds"
    if device == "mps":
        return "MPS loads all 16 bits. Choose the device CPU, or use a GGUF copy of the model"
    if not plan.loader.cpu_kernels:
        return f"it needs the CPU kernels, but {plan.loader.reason}"
    if options.load_in_4bit and not plan.loader.is_fused:
        return "a CPU cannot run this model in 4 bits. Choose 8-bit, or use a GGUF copy of it"
    return None
