"""`inglenook import`."""

from collections.abc import Sequence

from ..settings import Settings, default_user_data
from .values import Parser, path


def run(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="inglenook import",
        description="Import characters, personas, lorebooks, presets, templates, chats and "
        "notebooks. Nothing is overwritten, and nothing comes in twice.",
        epilog="The exit status is 1 if a file was refused. The others are still imported.",
    )
    add = parser.add_argument
    add("paths", nargs="+", type=path, metavar="PATH", help="a file, a zip or a folder")
    add("--json", action="store_true", help="print each item's kind, name, content and notes")
    add("--user-data-dir", type=path, metavar="DIR", help="the data folder to import into")
    flags = parser.parse_intermixed_args(arguments)
    from ..importing.command import run_import

    settings = Settings(user_data=flags.user_data_dir or default_user_data())
    return run_import(flags.paths, settings, flags.json)
