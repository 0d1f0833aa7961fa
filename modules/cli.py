"""Reads the flags, and starts the server or an import."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from . import __version__
from .boundary import CACHE_TYPES, DEVICES, DTYPE_NAMES, LoadOptions
from .errors import InglenookError
from .settings import Settings, default_user_data

DTYPES_BY_SHORT_NAME = {short: name for name, short in DTYPE_NAMES.items()}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"inglenook: {message}. See --help.\n")


def _whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _existing_folder(text: str) -> Path:
    if not _path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return _path(text)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="inglenook",
        description="Chat with language models on your own computer.",
        epilog="To bring in characters, presets, templates, lorebooks and chats from other "
        "programs: inglenook import PATH... (see inglenook import --help).",
        # An abbreviation that works today would break when a longer flag is added.
        allow_abbrev=False,
    )
    port = _whole_number(0, 65535)

    add = parser.add_argument_group("model").add_argument
    add("--model", help="the model to load: a name, a folder, a GGUF file or a Hugging Face id")
    add(
        "--model-dir",
        type=_existing_folder,
        action="append",
        default=[],
        metavar="DIR",
        help="another folder of models; may be repeated",
    )
    add(
        "--ctx-size",
        type=_whole_number(0, 2**24),
        metavar="N",
        help="tokens of context (default, or 0: all that the model reads)",
    )
    add("--trust-remote-code", action="store_true", help="run Python code that comes with a model")

    add = parser.add_argument_group("device").add_argument
    add("--cpu", action="store_true", help="the same as --device cpu")
    add("--device", choices=DEVICES, help="where to compute (default: the first that works)")
    add(
        "--dtype",
        type=lambda text: DTYPES_BY_SHORT_NAME.get(text, text),
        choices=DTYPE_NAMES,
        help="the number format (default: 16-bit on a GPU, float32 on a CPU)",
    )
    add(
        "--threads",
        type=_whole_number(0, 1024),
        metavar="N",
        help="CPU threads (default, or 0: one for each core)",
    )
    add("--load-in-8bit", action="store_true", help="on a CPU: half the memory, and faster")
    add(
        "--parallel",
        type=_whole_number(1, 256),
        default=LoadOptions.parallel,
        metavar="N",
        help="replies to write at once (%(default)s)",
    )
    add("--no-cpu-kernels", action="store_true", help="compute with torch alone")
    add("--no-drafts", action="store_true", help="do not guess tokens ahead from the prompt")

    add = parser.add_argument_group("GGUF").add_argument
    add(
        "--gpu-layers",
        type=lambda text: -1 if text == "-1" else _whole_number(0, 9999)(text),
        default=LoadOptions.gpu_layers,
        metavar="N",
        help="layers on the GPU (default, or -1: as many as fit)",
    )
    add(
        "--cache-type",
        choices=CACHE_TYPES,
        default=LoadOptions.cache_type,
        help="the context's number format (%(default)s)",
    )

    add = parser.add_argument_group("server").add_argument
    add("--listen", action="store_true", help="let other machines connect, with no password")
    add("--listen-host", metavar="HOST", help="the address to listen on")
    add("--listen-port", type=port, default=7860, metavar="PORT", help="the page's port (7860)")
    add("--auto-launch", action="store_true", help="open the page in a browser")
    add("--no-stream", action="store_true", help="show each reply in the page once it is whole")
    add("--api", action="store_true", help="also serve the OpenAI-compatible API")
    add("--api-port", type=port, default=5000, metavar="PORT", help="the API's port (5000)")
    add("--nowebui", action="store_true", help="serve the API without the page")
    add("--user-data-dir", type=_path, metavar="DIR", help="where chats and downloads are kept")
    add("--verbose", action="store_true", help="log prompts and details")
    add("--version", action="version", version=f"Inglenook {__version__}")
    return parser


def read_settings(arguments: Sequence[str] | None = None) -> Settings:
    parser = build_parser()
    flags = parser.parse_args(arguments)
    if flags.cpu and flags.device not in (None, "cpu"):
        parser.error(f"--cpu contradicts --device {flags.device}")
    return Settings(
        user_data=flags.user_data_dir or default_user_data(),
        model=flags.model,
        model_dirs=tuple(flags.model_dir),
        home_folder=Path.home(),
        load=LoadOptions(
            device="cpu" if flags.cpu else flags.device,
            dtype=flags.dtype,
            context_length=flags.ctx_size or None,
            threads=flags.threads or None,
            trust_remote_code=flags.trust_remote_code,
            parallel=flags.parallel,
            load_in_8bit=flags.load_in_8bit,
            cpu_kernels=not flags.no_cpu_kernels,
            drafts=not flags.no_drafts,
            gpu_layers=flags.gpu_layers,
            cache_type=flags.cache_type,
        ),
        host=flags.listen_host or ("0.0.0.0" if flags.listen else "127.0.0.1"),
        page_port=None if flags.nowebui else flags.listen_port,
        api_port=flags.api_port if flags.api or flags.nowebui else None,
        auto_launch=flags.auto_launch,
        stream=not flags.no_stream,
        verbose=flags.verbose,
    )


def build_import_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="inglenook import",
        description="Import characters, personas, lorebooks, presets, templates, chats and "
        "notebooks. Nothing is overwritten, and nothing comes in twice.",
        epilog="The exit status is 1 if a file was refused. The others are still imported.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", nargs="+", type=_path, metavar="PATH", help="a file, a zip or a folder")
    add("--json", action="store_true", help="print each item's kind, name, content and notes")
    add("--user-data-dir", type=_path, metavar="DIR", help="the data folder to import into")
    return parser


def _import(arguments: Sequence[str]) -> NoReturn:
    flags = build_import_parser().parse_intermixed_args(arguments)
    from .importing.command import run_import

    settings = Settings(user_data=flags.user_data_dir or default_user_data())
    sys.exit(run_import(flags.paths, settings, flags.json))


def _serve() -> None:
    settings = read_settings()
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.DEBUG if settings.verbose else logging.INFO)
    from .hosting import host  # imported late, so that --help and a bad flag answer at once

    host(settings)


def main() -> None:
    try:
        if sys.argv[1:2] == ["import"]:
            _import(sys.argv[2:])
        _serve()
    except InglenookError as error:
        sys.exit(f"inglenook: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
