"""The one place that chooses how a model is run.

The launcher, the worker and the fit estimate all follow this choice. Only the device and dtype are
left to the worker (engine/device.py), because finding out what works takes torch and a trial step.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...engine.llama_cpp.server_settings import device_name
from ...engine.models import knows_model_type
from ...engine.weights.gguf_source import gguf_obstacle
from ...engine.weights.gptq import is_readable
from ...errors import BrokenModel
from ...library.models.fit_estimate import MIN_CONTEXT, FreeMemory, estimate
from ...library.models.metadata import GGUF, ModelMetadata
from ...library.models.model_files import read_json
from ...types import LoaderName, LoadOptions
from . import hardware

ENGINE_NAMES = {"inglenook": "Inglenook's engine", "llama.cpp": "llama.cpp", "remote": "its server"}
# The options that only llama.cpp honours, and what the user knows them as.
LLAMA_CPP_OPTIONS = {
    "llama_server": "--llama-server",
    "cache_type": "a quantised KV cache",
    "mlock": "--mlock",
    "mmap": "--no-mmap",
    "threads_batch": "--threads-batch",
    "tensor_split": "--tensor-split",
}
# What llama.cpp calls each --device. torch calls ROCm "cuda" too.
LLAMA_CPP_DEVICES = {"cuda": ("cuda", "rocm"), "mps": ("metal",)}


@dataclass(frozen=True)
class LoaderChoice:
    """The loader that a model gets, and why."""

    name: LoaderName
    # It completes the sentence "This loader is used because ...".
    reason: str
    # Whether Inglenook's own kernels do the matrix products, if the model ends up on a CPU.
    cpu_kernels: bool = False
    # Whether the kernels then run all of the model, without transformers.
    is_fused: bool = False
    # Whether llama.cpp takes over if the load fails.
    may_fall_back: bool = False
    # What the user has asked for and does not get.
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{ENGINE_NAMES[self.name]}, because {self.reason}"


REMOTE_CHOICE = LoaderChoice("remote", "the model is on another server")


def choose_loader(
    path: Path,
    metadata: ModelMetadata,
    options: LoadOptions,
    free_memory: FreeMemory,
    is_required: bool = True,
) -> LoaderChoice:
    """Chooses the loader for a local model. `options.mmproj` is the projector that it would use.

    Raises BrokenModel if the options ask for Inglenook's engine and that cannot run the file.
    Without `is_required`, they only say what the user prefers, and llama.cpp is chosen then.
    """
    if metadata.format != GGUF:
        return _for_checkpoint(path, metadata, options)
    if options.loader == "llama.cpp":
        return LoaderChoice("llama.cpp", "you chose it")
    obstacle = gguf_obstacle(path) or _options_obstacle(options)
    if options.loader == "inglenook":
        return _as_asked(options, obstacle, is_required)
    reason = obstacle or _llama_cpp_advantage(metadata, options, free_memory)
    if reason:
        return LoaderChoice("llama.cpp", reason)
    reason = "it supports this file, and is the faster one on this CPU"
    if _allows_gpu(options):
        reason += ". The installed llama.cpp finds no GPU"
    return _own_engine(reason, may_fall_back=True, notes=[])


def choice_after_failure(failure: str) -> LoaderChoice:
    """Returns the choice for a GGUF file that Inglenook's engine has just failed to load."""
    reason = f"Inglenook's engine failed to load it: {failure}"
    return LoaderChoice("llama.cpp", reason, notes=(f"It runs on llama.cpp, because {reason}.",))


def gpus_for_gguf(choice: LoaderChoice, options: LoadOptions) -> tuple[str, ...]:
    """Returns llama.cpp's names for the GPUs that a GGUF model will be on."""
    if choice.name != "llama.cpp" or not _allows_gpu(options):
        return ()
    return hardware.gguf_gpus(options.llama_server)


def device_notes(choice: LoaderChoice, options: LoadOptions) -> tuple[str, ...]:
    """Returns a note if a GGUF model does not get the GPU that was asked for.

    Any other model fails to load then.
    """
    reason = cpu_reason(choice, options)
    if reason:
        return (f"The model runs on the CPU: {reason}.",)
    if options.device in LLAMA_CPP_DEVICES:
        gpu = gpus_for_gguf(choice, options)[0]
        if device_name(gpu) not in LLAMA_CPP_DEVICES[options.device]:
            return (f"The model runs on {gpu}: llama.cpp finds no {options.device} device.",)
    return ()


def cpu_reason(choice: LoaderChoice, options: LoadOptions) -> str | None:
    """Returns why a GGUF model runs on the CPU although a GPU was asked for, or None."""
    asks_for_gpu = options.device != "cpu" and (options.device or options.gpu_layers > 0)
    if not asks_for_gpu or gpus_for_gguf(choice, options):
        return None
    if options.gpu_layers == 0:
        return "its GPU layers are set to 0"
    if choice.name == options.loader == "inglenook":
        return "only llama.cpp runs GGUF files on a GPU"
    if options.llama_server:
        return "your --llama-server finds no GPU"
    return "the installed llama.cpp finds no GPU"


def fused_obstacle(path: Path, metadata: ModelMetadata) -> str | None:
    """Returns why the CPU kernels cannot run a model without transformers, or None if they can."""
    if metadata.format == GGUF:
        return gguf_obstacle(path)
    if not knows_model_type(metadata.architecture):
        return f"the CPU kernels do not know its architecture, {metadata.architecture}"
    if metadata.is_quantised_checkpoint:
        config = read_json(path / "config.json")["quantization_config"]
        if not kernels_read(metadata.architecture, config):
            return f"the CPU kernels cannot read its {metadata.quantisation} weights"
    return None


def kernels_read(architecture: str | None, quantisation: dict[str, Any]) -> bool:
    """Returns whether the CPU kernels read a checkpoint with this quantization_config."""
    is_mxfp4 = (architecture, quantisation.get("quant_method")) == ("gpt_oss", "mxfp4")
    return is_mxfp4 or is_readable(quantisation)


def _for_checkpoint(folder: Path, metadata: ModelMetadata, options: LoadOptions) -> LoaderChoice:
    reason = f"the model is a {metadata.format} checkpoint"
    choice = LoaderChoice("inglenook", reason)
    if options.loader == "llama.cpp":
        note = "The loader llama.cpp does not apply to this model: it reads only GGUF files."
        choice = replace(choice, notes=(note,))
    is_quantised = options.load_in_4bit or metadata.is_quantised_checkpoint
    takes_images = metadata.has_vision and options.vision and not is_quantised
    is_fused = not (takes_images or fused_obstacle(folder, metadata))
    if not options.cpu_kernels:
        obstacle = "the CPU kernels are turned off"
    elif metadata.is_quantised_checkpoint and not is_fused:
        obstacle = f"the CPU kernels cannot read its {metadata.quantisation} weights"
    elif options.dtype not in (None, "float32"):
        obstacle = f"the CPU kernels do not compute in {options.dtype}"
    else:
        return replace(choice, cpu_kernels=True, is_fused=is_fused)
    return replace(choice, reason=f"{reason}, and {obstacle}")


def _options_obstacle(options: LoadOptions) -> str | None:
    """Returns why Inglenook's engine cannot run any GGUF file with these options, or None."""
    if options.loras:
        return "Inglenook's engine cannot apply a GGUF LoRA"
    if not options.cpu_kernels:
        return "--no-cpu-kernels turns Inglenook's engine off for GGUF files"
    return None


def _as_asked(options: LoadOptions, obstacle: str | None, is_required: bool) -> LoaderChoice:
    """Returns the choice for a GGUF file when the user has asked for Inglenook's engine."""
    if obstacle and is_required:
        raise BrokenModel(f"{obstacle}.", "loader")
    if obstacle:
        note = f"--loader inglenook does not apply to this model, because {obstacle}."
        return LoaderChoice("llama.cpp", obstacle, notes=(note,))
    notes = [
        f"Only llama.cpp supports {need}, so it is not used." for need in llama_cpp_needs(options)
    ]
    return _own_engine("you chose it", may_fall_back=not is_required, notes=notes)


def _own_engine(reason: str, may_fall_back: bool, notes: list[str]) -> LoaderChoice:
    return LoaderChoice(
        "inglenook",
        reason,
        cpu_kernels=True,
        is_fused=True,
        may_fall_back=may_fall_back,
        notes=tuple(notes),
    )


def _llama_cpp_advantage(
    metadata: ModelMetadata, options: LoadOptions, free_memory: FreeMemory
) -> str | None:
    """Returns why llama.cpp is better for a file that both engines can run, or None."""
    needs = llama_cpp_needs(options)
    if needs:
        return f"only llama.cpp supports {needs[0]}"
    if _allows_gpu(options) and hardware.llama_cpp_gpus():
        return f"it can use the GPU ({', '.join(hardware.llama_cpp_gpus())})"
    if not hardware.has_avx2():
        return "Inglenook's engine is known to be faster only on x86-64 CPUs with AVX2"
    # The cache grows as it is used, so a long context is no reason to turn to llama.cpp.
    context = min(options.context_length or MIN_CONTEXT, MIN_CONTEXT)
    smallest = replace(options, loader="inglenook", context_length=context)
    if estimate(metadata, smallest, free_memory).verdict == "too large":
        return "memory is short, and llama.cpp can read the weights from the disk as it goes"
    return None


def llama_cpp_needs(options: LoadOptions) -> list[str]:
    """Returns what the options ask for that only llama.cpp supports."""
    needs = [
        name
        for option, name in LLAMA_CPP_OPTIONS.items()
        if getattr(options, option) != getattr(LoadOptions, option)
    ]
    if options.mmproj:
        needs.append("its image projector")
    return needs


def _allows_gpu(options: LoadOptions) -> bool:
    return options.device != "cpu" and options.gpu_layers != 0
