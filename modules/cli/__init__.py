"""The command line. Commands import heavy modules late, so that --help answers at once."""

import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence

from ..errors import InglenookError
from . import backups, doctor, download, evaluate, importing, run, train, users
from .flags import read_settings

# Each gets its arguments, and returns the exit status.
COMMANDS: dict[str, Callable[[Sequence[str]], int]] = {
    "backup": backups.run_backup,
    "doctor": doctor.run,
    "download": download.run,
    "evaluate": evaluate.run,
    "import": importing.run,
    "rescue": backups.run_rescue,
    "restore": backups.run_restore,
    "run": run.run,
    "train": train.run,
    "user": users.run,
}


def _serve(arguments: Sequence[str]) -> int:
    settings = read_settings(arguments)
    package = __name__.partition(".")[0]
    logging.getLogger(package).setLevel(logging.DEBUG if settings.verbose else logging.INFO)
    # Collecting garbage among the imports would take a second. The server turns it on again.
    gc.disable()
    try:
        from ..serve import serve

        serve(settings)
    finally:
        gc.enable()
    return 0


def _correct_socks_scheme() -> None:
    """Rewrites a proxy's socks://, which GNOME exports and httpx refuses, as socks5://."""
    for name, value in os.environ.items():
        if name.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks", "socks5", 1)


def main() -> None:
    """Runs the command that the first argument names, or else the server."""
    logging.basicConfig(format="%(message)s")
    _correct_socks_scheme()
    arguments = sys.argv[1:]
    command = COMMANDS.get(arguments[0]) if arguments else None
    try:
        sys.exit(command(arguments[1:]) if command else _serve(arguments))
    except InglenookError as error:
        sys.exit(f"inglenook: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
