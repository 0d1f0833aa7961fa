"""Explains why a model runs on the CPU of a computer that has a GPU, and what would change that."""

import sys
from dataclasses import dataclass
from pathlib import Path

from ...errors import IN_MODEL_SETTINGS
from ...installer.builds import LLAMA_CPP_INDEX, TORCH_INDEX, Builds, choose_builds
from ...installer.computer import Computer, this_computer
from ...memory import torch_gpu_maker
from ...types import LoadOptions
from . import hardware
from .plan import Plan


@dataclass(frozen=True)
class UnusedGpu:
    name: str
    reason: str
    # What to run in a terminal, if that helps.
    command: str | None = None


def unused_gpu(plan: Plan, device: str) -> UnusedGpu | None:
    """`device` is where the plan's model has ended up. Returns None unless a GPU lies idle."""
    computer = this_computer()
    if device != "cpu" or not computer.gpus or not isinstance(plan.source, Path):
        return None
    name = computer.gpus[0].name
    is_gguf = plan.source.is_file()
    choice = _own_choice(plan.requested, is_gguf)
    if choice:
        return UnusedGpu(name, choice)
    builds = choose_builds(computer)
    if is_gguf:
        return UnusedGpu(name, *_for_llama_cpp(plan.requested, builds))
    return UnusedGpu(name, *_for_torch(computer, builds))


def _own_choice(options: LoadOptions, is_gguf: bool) -> str | None:
    if options.device == "cpu":
        return (
            "You chose the CPU. Leave out --cpu, "
            f"and choose the device Automatic {IN_MODEL_SETTINGS}."
        )
    if is_gguf and options.gpu_layers == 0:
        return (
            f"You chose 0 GPU layers. Leave out --gpu-layers, and clear them {IN_MODEL_SETTINGS}."
        )
    if is_gguf and options.loader == "inglenook":
        return (
            "You chose Inglenook's engine, which runs GGUF files on the CPU. Leave out --loader, "
            f"and choose the loader Automatic {IN_MODEL_SETTINGS}."
        )
    return None


def _for_llama_cpp(options: LoadOptions, builds: Builds) -> tuple[str, str | None]:
    if options.llama_server:
        return (
            "Your --llama-server finds no GPU. Use a build of it that is made for this one.",
            None,
        )
    if builds.llama_cpp_obstacle or not builds.llama_cpp:
        return builds.llama_cpp_obstacle or "llama.cpp finds no GPU.", None
    command = _install_command("--no-deps xllamacpp", LLAMA_CPP_INDEX + builds.llama_cpp[0])
    reason = "GGUF models reach a GPU through llama.cpp, and the installed build finds none."
    return f"{reason} Stop Inglenook, and install the build for this GPU:", command


def _for_torch(computer: Computer, builds: Builds) -> tuple[str, str | None]:
    if builds.torch_obstacle:
        return builds.torch_obstacle, None
    maker = computer.gpus[0].maker
    if maker == "Apple":
        return "The model failed on it. A GGUF copy of the model may work.", None
    command = _install_command("torch torchvision", TORCH_INDEX + (builds.torch or "cu130"))
    reason = "The installed PyTorch is not built for it."
    if torch_gpu_maker() == maker:
        reason = "PyTorch could not run the model on it, perhaps because its build is for others."
    if hardware.llama_cpp_gpus():
        reason += " GGUF models can use it as it is."
    return f"{reason} Stop Inglenook, and install the build for this GPU:", command


def _install_command(packages: str, index: str) -> str:
    if Path(sys.prefix).with_name("start.py").exists():
        return f"{'py' if sys.platform == 'win32' else 'python3'} start.py --reinstall"
    return f"pip install --force-reinstall {packages} --index-url {index}"
