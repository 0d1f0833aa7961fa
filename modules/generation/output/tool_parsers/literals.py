"""Rewrites a literal as JSON while it arrives.

One parser reads JSON, Python's literals and Gemma's, because templates and models mix them.
"""

import json
from collections.abc import Callable

import regex

from .reader import Parsing, Reader, Write

MAX_DEPTH = 100
# Nothing is escaped between Gemma's quotes.
RAW_QUOTE = '<|"|>'
QUOTE = rf"""\s*("|'|{regex.escape(RAW_QUOTE)})"""
# These two are limited, because one that is unfinished is read again at each token.
BARE_KEY = r"""\s*([^\s:,{}\[\]"'<][^:,{}\[\]"'<\n]{0,200}+)(?=:)"""
WORD = r"\s*([\w.+-]{1,400}+)(?=[^\w.+-])"
PYTHON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
# What may follow a backslash in JSON. Half a surrogate pair is no character, so it is left out.
JSON_ESCAPE = (
    r'["\\/bfnrt]|u(?i:[0-9a-cef][0-9a-f]{3}|d[0-7][0-9a-f]{2})'
    r"|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"
)


def escaped(text: str) -> str:
    """Returns text as it is written inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def read_value(reader: Reader, write: Write, depth: int = 0) -> Parsing[None]:
    """Reads any literal, and writes it as JSON."""
    if depth > MAX_DEPTH:
        raise ValueError("the value is nested too deeply")
    if (yield from reader.accept(r"\s*(?=\{)")):
        yield from read_object(reader, write, depth)
    elif (yield from reader.accept(r"\s*\[")):
        yield from _read_items(reader, write, "[]", lambda: read_value(reader, write, depth + 1))
    elif (yield from reader.accept(rf"(?={QUOTE})")):
        yield from write_string(reader, write)
    else:
        word = yield from reader.expect(WORD)
        value = json.loads(PYTHON_CONSTANTS.get(word[1], word[1]))
        write(json.dumps(value, allow_nan=False))


def read_object(reader: Reader, write: Write, depth: int = 0) -> Parsing[None]:
    """Reads an object, and writes it as JSON."""

    def read_member() -> Parsing[None]:
        key = yield from read_key(reader)
        write(f'"{escaped(key)}": ')
        yield from read_value(reader, write, depth + 1)

    yield from reader.expect(r"\s*\{")
    yield from _read_items(reader, write, "{}", read_member)


def read_key(reader: Reader) -> Parsing[str]:
    """Reads an object's key, with or without quotes, and the colon after it."""
    bare = yield from reader.accept(BARE_KEY)
    key = bare[1].rstrip() if bare else (yield from read_string(reader))
    yield from reader.expect(r"\s*:")
    return key


def read_string(reader: Reader) -> Parsing[str]:
    """Reads a string, and returns its text."""
    pieces: list[str] = []
    yield from _read_text(reader, pieces.append)
    return "".join(pieces)


def write_string(reader: Reader, write: Write, followed_by: str = "") -> Parsing[None]:
    """Reads a string, and writes it as JSON. Only a quote with `followed_by` after it ends it."""
    write('"')
    yield from _read_text(reader, lambda text: write(escaped(text)), followed_by)
    write('"')


def has_next(reader: Reader, closing: str, is_first: bool) -> Parsing[bool]:
    """Reads the comma before a list's next item, or else the bracket that ends the list."""
    if (yield from reader.accept(rf"\s*+,?\s*{regex.escape(closing)}")):
        return False
    if not is_first:
        yield from reader.expect(r"\s*,")
    return True


def _read_items(
    reader: Reader, write: Write, brackets: str, read_item: Callable[[], Parsing[None]]
) -> Parsing[None]:
    write(brackets[0])
    is_first = True
    while (yield from has_next(reader, brackets[1], is_first)):
        write("" if is_first else ", ")
        yield from read_item()
        is_first = False
    write(brackets[1])


def _read_text(reader: Reader, write: Write, followed_by: str = "") -> Parsing[None]:
    """Reads a string, and writes its text. A backslash that escapes nothing is kept."""
    quote = (yield from reader.expect(QUOTE))[1]
    end = rf"{regex.escape(quote)}(?={followed_by})"
    if quote != RAW_QUOTE:
        end += r"|\\"
    while (yield from reader.read_until(end, write))[0] != quote:
        escape = yield from reader.accept(JSON_ESCAPE)
        if escape:
            write(json.loads(f'"\\{escape[0]}"'))
        elif (yield from reader.accept("'")):
            write("'")
        else:
            write("\\")
