"""The flags that choose a model and say how to load it, for the server and for commands."""

import argparse
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..types import CACHE_TYPES, DEVICES, DTYPE_NAMES, LoadOptions
from .values import (
    Words,
    existing_file,
    existing_folder,
    known_loader,
    memory_size,
    program,
    proportions,
    template_file,
    whole_number,
)

log = logging.getLogger(__name__)

DTYPES_BY_SHORT_NAME = {short: name for name, short in DTYPE_NAMES.items()}
# The load option that each of these flags sets. The flags can ask for the default value, so the
# option alone does not show that one was given.
PINNED_OPTIONS = {
    "ctx_size": "context_length",
    "threads": "threads",
    "gpu_layers": "gpu_layers",
    "cache_type": "cache_type",
    "loader": "loader",
}
REMOTE_KEY = "INGLENOOK_REMOTE_KEY"
# --model, and the flags that name files which are made for that model.
MODEL_CHOICE = ("model", "lora", "mmproj", "model_draft")


def add_load_flags(parser: argparse.ArgumentParser, takes_lists: bool = True) -> None:
    """Without `takes_lists` each flag takes one value, so that a positional argument can follow."""
    words = Words if takes_lists else "store"
    several: dict[str, Any] = {"nargs": "+"} if takes_lists else {"action": "append"}

    add = parser.add_argument_group("model").add_argument
    add("--model", help="the model to load: a name, a path, or a Hugging Face ID or ID:Q4_K_M")
    add(
        "--model-dir",
        type=existing_folder,
        action="append",
        default=[],
        metavar="DIR",
        help="another folder of models; may be repeated",
    )
    add(
        "--ctx-size",
        "--n_ctx",
        "--max_seq_len",
        type=whole_number(0, 2**24),
        metavar="N",
        help="the context length in tokens (default, or 0: the model's maximum)",
    )
    add(
        "--model-draft",
        action=words,
        metavar="NAME",
        help="a small model with the same vocabulary that drafts for --model, by name or path",
    )
    add(
        "--lora",
        **several,
        default=[],
        help="LoRA adapters for --model, by name or path",
    )
    add(
        "--lora-dir",
        type=existing_folder,
        action="append",
        default=[],
        metavar="DIR",
        help="another folder of LoRA adapters; may be repeated",
    )
    add(
        "--remote",
        action="append",
        default=[],
        metavar="URL",
        help=f"an OpenAI-compatible server; may be repeated. Put its API key in {REMOTE_KEY}",
    )
    add(
        "--chat-template-file",
        type=template_file,
        metavar="FILE",
        help="a chat template to use instead of the model's own",
    )
    add("--no-fit-check", action="store_true", help="try a model that seems too large for memory")
    add("--trust-remote-code", action="store_true", help="run Python code that comes with a model")

    add = parser.add_argument_group("device").add_argument
    add("--cpu", dest="device", action="store_const", const="cpu", help="the same as --device cpu")
    add(
        "--device",
        choices=DEVICES,
        help="the device to run the model on (default: the first that works)",
    )
    add(
        "--dtype",
        type=lambda text: DTYPES_BY_SHORT_NAME.get(text, text),
        choices=DTYPE_NAMES,
        help="the dtype to compute in (default: 16-bit on a GPU, float32 on a CPU)",
    )
    add(
        "--bf16",
        dest="dtype",
        action="store_const",
        const="bfloat16",
        help="the same as --dtype bf16",
    )
    add(
        "--gpu-memory",
        type=memory_size,
        **several,
        default=[],
        metavar="GIB",
        help="on CUDA: the memory limit for weights on each GPU",
    )
    add(
        "--cpu-memory",
        type=memory_size,
        metavar="GIB",
        help="on CUDA: the memory limit for weights offloaded to RAM",
    )
    add(
        "--threads",
        type=whole_number(0, 1024),
        metavar="N",
        help="CPU threads (default, or 0: one for each core)",
    )
    add(
        "--load-in-8bit",
        dest="bits",
        action="store_const",
        const=8,
        help="8-bit quantisation: half the memory; on a CPU, also faster",
    )
    add(
        "--load-in-4bit",
        dest="bits",
        action="store_const",
        const=4,
        help="4-bit quantisation, on CUDA or the CPU kernels: about a third of the memory",
    )
    add(
        "--parallel",
        type=whole_number(1, 256),
        default=LoadOptions.parallel,
        metavar="N",
        help="how many replies to generate at once (default: %(default)s)",
    )
    add(
        "--no-cpu-kernels",
        action="store_true",
        help="use plain PyTorch, or llama.cpp for GGUF, instead of Inglenook's CPU kernels",
    )
    add("--no-fast-gpu", action="store_true", help="on a GPU, run checkpoints on transformers")
    add("--no-drafts", action="store_true", help="turn off speculative decoding")

    add = parser.add_argument_group("GGUF").add_argument
    add(
        "--loader",
        action=words,
        metavar="NAME",
        help="the engine for GGUF files: inglenook, llama.cpp or auto (default: auto)",
    )
    add(
        "--gpu-layers",
        "--n-gpu-layers",
        type=lambda text: -1 if text == "-1" else whole_number(0, 9999)(text),
        metavar="N",
        help="layers to offload to the GPU (default, or -1: as many as fit)",
    )
    add(
        "--cache-type",
        "--cache_type",
        choices=CACHE_TYPES,
        help="the KV cache's dtype or quantisation (default: fp16)",
    )
    add(
        "--batch-size",
        "--n_batch",
        type=whole_number(32, 2**16),
        metavar="N",
        help="prompt tokens in each prefill step",
    )
    add("--threads-batch", type=whole_number(0, 1024), metavar="N", help="CPU threads for prefill")
    add(
        "--tensor-split",
        "--tensor_split",
        type=proportions,
        default=(),
        metavar="A,B",
        help="each GPU's share of the model",
    )
    add("--mlock", action="store_true", help="keep the weights from being swapped out")
    add(
        "--no-mmap",
        action="store_true",
        help="read the weights into RAM instead of memory-mapping the file",
    )
    add("--mmproj", type=existing_file, metavar="FILE", help="the image projector for --model")
    add("--llama-server", type=program, metavar="PATH", help="run your own build of llama.cpp")


def load_settings(
    parser: argparse.ArgumentParser, flags: argparse.Namespace, arguments: Sequence[str]
) -> dict[str, Any]:
    """Validates the load flags, and returns their fields of Settings."""
    gpu = re.search(r"--device[ =](cuda|mps)", " ".join(arguments))
    if "--cpu" in arguments and gpu:
        parser.error(f"--cpu contradicts --device {gpu[1]}")
    if {"--load-in-4bit", "--load-in-8bit"} <= set(arguments):
        parser.error("--load-in-4bit contradicts --load-in-8bit")
    if len(flags.remote) > 1 and os.environ.get(REMOTE_KEY):
        parser.error(f"{REMOTE_KEY} would go to every --remote. Add the others under Settings")
    if (flags.lora or flags.mmproj) and not flags.model:
        parser.error(f"{'--lora' if flags.lora else '--mmproj'} needs --model")
    if flags.model_draft and not flags.model:
        log.warning("--model-draft has no effect without --model. Use a model's settings instead.")
    flags.loader = known_loader(flags.loader)
    return {
        "model": flags.model,
        "model_dirs": tuple(flags.model_dir),
        "lora_dirs": tuple(flags.lora_dir),
        "remote_urls": tuple(flags.remote),
        "remote_key": os.environ.get(REMOTE_KEY, ""),
        "home_folder": Path.home(),
        "load": _load_options(flags),
        "pinned": tuple(
            name for flag, name in PINNED_OPTIONS.items() if getattr(flags, flag) is not None
        ),
    }


def _load_options(flags: argparse.Namespace) -> LoadOptions:
    return LoadOptions(
        device=flags.device,
        dtype=flags.dtype,
        context_length=flags.ctx_size or None,
        threads=flags.threads or None,
        trust_remote_code=flags.trust_remote_code,
        parallel=flags.parallel,
        load_in_8bit=flags.bits == 8,
        load_in_4bit=flags.bits == 4,
        loras=tuple(flags.lora),
        fit_check=not flags.no_fit_check,
        cpu_kernels=not flags.no_cpu_kernels,
        fast_gpu=not flags.no_fast_gpu,
        speculative_decoding=not flags.no_drafts,
        draft_model=flags.model_draft or None,
        gpu_layers=LoadOptions.gpu_layers if flags.gpu_layers is None else flags.gpu_layers,
        cache_type=flags.cache_type or LoadOptions.cache_type,
        mmproj=flags.mmproj,
        llama_server=flags.llama_server,
        chat_template=flags.chat_template_file,
        gpu_memory=tuple(flags.gpu_memory),
        cpu_memory=flags.cpu_memory,
        batch_size=flags.batch_size,
        threads_batch=flags.threads_batch or None,
        tensor_split=flags.tensor_split,
        mlock=flags.mlock,
        mmap=not flags.no_mmap,
        loader=None if flags.loader == "auto" else flags.loader,
    )
