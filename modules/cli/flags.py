"""Defines the server's flags, and turns them into Settings."""

import argparse
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from ..settings import BUNDLED, DISK_CACHE_GIB, Settings, default_user_data
from ..types import CACHE_TYPES, DEVICES, DTYPE_NAMES, LoadOptions
from .sharing import add_sharing_flags, sharing_settings
from .textgen import add_textgen_flags, api_sampling, saved_flags
from .values import (
    HelpFormatter,
    Parser,
    Words,
    add_data_folder_flag,
    existing_file,
    existing_folder,
    known_loader,
    memory_size,
    minutes,
    path,
    program,
    proportions,
    template_file,
    whole_number,
)

log = logging.getLogger(__name__)

DTYPES_BY_SHORT_NAME = {short: name for name, short in DTYPE_NAMES.items()}
STREAMING_PORT = 5005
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


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="inglenook",
        formatter_class=HelpFormatter,
        description="Chat with language models on your own computer.",
        epilog="Other commands, each with its own --help: download, to get a model; import, to "
        "bring in what other programs have saved; user, for accounts; backup and restore; rescue, "
        "for a damaged database; doctor, for a bug report.",
    )
    port = whole_number(0, 65535)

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
        action=Words,
        metavar="NAME",
        help="a small model with the same vocabulary that drafts for --model, by name or path",
    )
    add(
        "--lora",
        nargs="+",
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
        "--idle-timeout",
        type=minutes,
        default=0,
        metavar="MINUTES",
        help="unload the model after this long without a request",
    )
    add(
        "--disk-cache",
        type=memory_size,
        default=str(DISK_CACHE_GIB),
        metavar="GIB",
        help="disk space for chats' KV caches, or 0 to save none (default: %(default)s)",
    )
    add("--no-read-ahead", action="store_true", help="read a chat only when a message is sent")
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
        nargs="+",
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
        action=Words,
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

    add = parser.add_argument_group("server").add_argument
    add(
        "--listen-port",
        type=port,
        default=7860,
        metavar="PORT",
        help="the page's port (default: 7860)",
    )
    add("--auto-launch", action="store_true", help="open the page in a browser")
    add(
        "--no-stream",
        action="store_true",
        help="show each reply in the page only when it is complete",
    )
    add(
        "--extensions",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="run these extensions, in this order",
    )
    add("--user-data-dir", type=path, metavar="DIR", help="where chats and downloads are kept")
    add("--verbose", action="store_true", help="log prompts and details")
    add("--version", action="version", version=f"Inglenook {__version__}")

    add = parser.add_argument_group("API").add_argument
    add(
        "--api",
        action="store_true",
        help="also serve the OpenAI, Anthropic, Ollama and TextGen APIs",
    )
    add("--nowebui", action="store_true", help="serve the API without the page")
    add(
        "--api-port",
        "--api-blocking-port",
        type=port,
        default=5000,
        metavar="PORT",
        help="the API's port (default: 5000)",
    )
    add(
        "--api-streaming-port",
        type=port,
        metavar="PORT",
        help=f"the port for TextGen's WebSocket streams (default: {STREAMING_PORT})",
    )
    add("--api-key", default="", metavar="KEY", help="the key that every API request must send")
    add(
        "--admin-key",
        default="",
        metavar="KEY",
        help="the key that an API request must send to change the model",
    )
    add(
        "--embedding-model",
        default=Settings.embedding_model,
        metavar="ID",
        help="the embedding model: a Hugging Face id or a folder (default: %(default)s)",
    )
    add_sharing_flags(parser)
    add_textgen_flags(parser)
    return parser


def data_folder(arguments: Sequence[str]) -> Path:
    """Returns the data folder from the arguments or the bundled CMD_FLAGS.txt, or the default.

    Every command uses this, so that all find the same folder.
    """
    parser = Parser(add_help=False)
    add_data_folder_flag(parser)
    flags, _ = parser.parse_known_args([*saved_flags([BUNDLED]), *arguments])
    return flags.user_data_dir or default_user_data()


def read_settings(arguments: Sequence[str]) -> Settings:
    """Parses the server's flags into Settings.

    The command line overrides CMD_FLAGS.txt in the data folder, which overrides the one in the
    checkout.
    """
    data = data_folder(arguments)
    parser = build_parser()
    flags = parser.parse_args([*saved_flags([BUNDLED, data]), *arguments])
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
    # In TextGen, its APIs were extensions.
    extensions = [name for name in flags.extensions if name not in ("api", "openai")]
    has_api_extension = extensions != flags.extensions
    api_port = flags.api_port if flags.api or flags.nowebui or has_api_extension else None
    streaming_port = flags.api_streaming_port
    if streaming_port is None:
        # With --api-port 0, the system chooses the streams' port too.
        streaming_port = STREAMING_PORT if api_port else api_port
    return Settings(
        user_data=data,
        model=flags.model,
        model_dirs=tuple(flags.model_dir),
        extensions=tuple(extensions),
        lora_dirs=tuple(flags.lora_dir),
        remote_urls=tuple(flags.remote),
        remote_key=os.environ.get(REMOTE_KEY, ""),
        idle_minutes=flags.idle_timeout,
        disk_cache_bytes=flags.disk_cache,
        reads_ahead=not flags.no_read_ahead,
        home_folder=Path.home(),
        load=_load_options(flags),
        pinned=tuple(
            name for flag, name in PINNED_OPTIONS.items() if getattr(flags, flag) is not None
        ),
        **sharing_settings(flags),
        page_port=None if flags.nowebui else flags.listen_port,
        api_port=api_port,
        streaming_port=None if api_port is None else streaming_port,
        needs_streaming_port=flags.api_streaming_port is not None,
        api_key=flags.api_key,
        admin_key=flags.admin_key,
        api_sampling=api_sampling(flags),
        embedding_model=flags.embedding_model,
        auto_launch=flags.auto_launch,
        stream=not flags.no_stream,
        verbose=flags.verbose,
    )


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
