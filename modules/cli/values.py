"""A parser that complains in one line, and the kinds of value that flags take."""

import argparse
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a longer flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"inglenook: {message}. See --help.\n")


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse


def minutes(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of minutes")
    return float(text)


def path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def existing_folder(text: str) -> Path:
    if not path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return path(text)


def existing_file(text: str) -> Path:
    if not path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file")
    return path(text)


def program(text: str) -> Path:
    if not (found := shutil.which(text) or shutil.which(path(text))):
        raise argparse.ArgumentTypeError(f"{text!r} is not a program")
    return path(found)
