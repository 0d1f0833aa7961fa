"""Defines the server's flags, and turns them into Settings."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from ..settings import BUNDLED, DISK_CACHE_GIB, Settings, default_user_data
from .load_flags import MODEL_CHOICE, add_load_flags, load_settings
from .sharing import add_sharing_flags, sharing_settings
from .textgen import add_textgen_flags, api_sampling, saved_flags
from .values import (
    HelpFormatter,
    Parser,
    add_data_folder_flag,
    memory_size,
    minutes,
    path,
    whole_number,
)

STREAMING_PORT = 5005


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="inglenook",
        formatter_class=HelpFormatter,
        description="Chat with language models on your own computer.",
        epilog="Other commands, each with its own --help: run, for one reply in the terminal; "
        "download, to get a model; import, to bring in what other programs have saved; user, for "
        "accounts; backup and restore; rescue, for a damaged database; doctor, for a bug report; "
        "evaluate, to score models; train, to teach a model.",
    )
    port = whole_number(0, 65535)

    add_load_flags(parser)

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
        metavar="ID",
        help="the embedding model for documents and the APIs: a Hugging Face id or a folder",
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
        **load_settings(parser, flags, arguments),
        extensions=tuple(extensions),
        idle_minutes=flags.idle_timeout,
        disk_cache_bytes=flags.disk_cache,
        reads_ahead=not flags.no_read_ahead,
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


def read_command_settings(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> tuple[argparse.Namespace, Settings]:
    """Adds the load flags to a command's parser, and returns all its flags and the Settings.

    The load flags in CMD_FLAGS.txt are the defaults. The Settings use no database and no disk
    cache, so the command can run beside a server.
    """
    add_load_flags(parser, takes_lists=False)
    add_data_folder_flag(parser)
    parser.add_argument("--verbose", action="store_true", help="log prompts and details")
    given = parser.parse_args(arguments)

    data = data_folder(arguments)
    saved_parser = Parser(add_help=False)
    add_load_flags(saved_parser)
    saved_parser.add_argument("--embedding-model")
    saved, _ = saved_parser.parse_known_args(saved_flags([BUNDLED, data]))
    if given.remote:
        del saved.remote
    if given.remote or given.model not in (None, saved.model):
        for name in MODEL_CHOICE:
            delattr(saved, name)
    flags = parser.parse_args(arguments, saved)
    settings = Settings(
        user_data=data,
        **load_settings(parser, flags, arguments),
        embedding_model=flags.embedding_model,
        disk_cache_bytes=0,
        reads_ahead=False,
        page_port=None,
        has_database=False,
        verbose=flags.verbose,
    )
    return flags, settings
