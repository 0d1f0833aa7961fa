"""The commands `inglenook backup`, `inglenook restore` and `inglenook rescue`."""

import sys
import time
from collections.abc import Sequence

from ..auth.passwords import DUMMY_HASH
from ..store.backup import back_up, rescue, restore
from .flags import data_folder
from .users import accounts_in, format_accounts
from .values import Parser, add_data_folder_flag, existing_file, path


def run_backup(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="inglenook backup",
        description="Save your data and keys, but not your models, in one zip file.",
    )
    default_name = time.strftime("inglenook-%Y-%m-%d-%H%M%S.zip")
    parser.add_argument(
        "file", nargs="?", type=path, default=default_name, help="the file to write"
    )
    add_data_folder_flag(parser)
    target = parser.parse_args(arguments).file
    back_up(data_folder(arguments), target)
    print(f"The backup is {target}.")
    return 0


def run_restore(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="inglenook restore",
        description="Replace your data with a backup. The old data is moved aside, not deleted.",
    )
    parser.add_argument("file", type=existing_file, help="the backup")
    add_data_folder_flag(parser)
    source = parser.parse_args(arguments).file
    folder = data_folder(arguments)
    aside = restore(source, folder)
    print("It is restored." + (f" What was there before is in {aside}." if aside else ""))
    with accounts_in(folder) as accounts:
        print(
            "Accounts are as they were then, and everyone is signed out.",
            format_accounts(accounts),
            sep="\n",
        )
    return 0


def run_rescue(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="inglenook rescue",
        description="Replace a damaged database with all that can be read from it. The damaged "
        "file is moved aside, not deleted.",
    )
    parser.add_argument("--force", action="store_true", help="even if no damage is found")
    add_data_folder_flag(parser)
    force = parser.parse_args(arguments).force
    folder = data_folder(arguments)
    rescued = rescue(folder, DUMMY_HASH, force)
    if rescued is None:
        print("No damage was found, so nothing was changed. --force rebuilds it all the same.")
        return 0
    report, aside = rescued
    lines = [report.saved, *(report.losses or ["Nothing was lost."])]
    lines.append(f"The damaged file is in {aside}.")
    with accounts_in(folder) as accounts:
        lines.append(format_accounts(accounts))
    # A title may hold characters that the terminal cannot show.
    encoding = sys.stdout.encoding
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
    return 0
