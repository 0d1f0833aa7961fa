"""The parsers of a call's body: all that follows the tags with which the call starts."""

from dataclasses import dataclass
from typing import Protocol

import regex

from .arguments import Schema, as_json
from .call_builder import CallBuilder
from .literals import (
    MAX_DEPTH,
    QUOTE,
    escaped,
    has_next,
    read_key,
    read_object,
    read_string,
    read_value,
    write_string,
)
from .markup import pattern_of
from .reader import Parsing, Reader

NAME_KEYS = ("name", "tool_name")
ARGUMENTS_KEYS = ("arguments", "parameters", "args")
IGNORED_KEYS = ("id", "type", "tool_call_id")
PYTHON_CALL = pattern_of(" {name}(")
PYTHON_KEYWORD = r"\s*(?P<key>[\w.$-]+)\s*="
# LFM's template escapes nothing, so a quote ends an argument only if one of these follows.
AFTER_PYTHON_ARGUMENT = rf"\s*+(?:,{PYTHON_KEYWORD}|,?\s*\)\s*(?:\]|,\s*\]|,{PYTHON_CALL}))"


class Body(Protocol):
    """Reads one or more calls into the builder. It raises ValueError at what is no call."""

    def read(self, reader: Reader, builder: CallBuilder, name: str) -> Parsing[None]:
        """`name` is the tool's name, if the call's start holds it."""


class JsonArguments:
    """An object of arguments: `{"city": "Oslo"}`."""

    def read(self, reader: Reader, builder: CallBuilder, name: str) -> Parsing[None]:
        builder.begin(name)
        yield from read_object(reader, builder.write)
        builder.end()


@dataclass(frozen=True)
class JsonCalls:
    """Objects, in a list or not: `{"name": "weather", "arguments": {"city": "Oslo"}}`."""

    # Whether to refuse other keys, and a call without arguments. An answer may have a `name` too.
    is_strict: bool = False
    # Whether a call is `{"weather": {"city": "Oslo"}}` instead.
    is_keyed_by_name: bool = False

    def read(self, reader: Reader, builder: CallBuilder, name: str) -> Parsing[None]:
        is_list = yield from reader.accept(r"\s*\[")
        yield from self._read_call(reader, builder)
        while (yield from reader.accept(r"\s*+,?\s*(?=\{)")):
            yield from self._read_call(reader, builder)
        if is_list:
            yield from reader.accept(r"\s*+,?\s*\]")

    def _read_call(self, reader: Reader, builder: CallBuilder) -> Parsing[None]:
        yield from reader.expect(r"\s*\{")
        is_first = True
        while (yield from has_next(reader, "}", is_first)):
            is_first = False
            key = yield from read_key(reader)
            if self.is_keyed_by_name:
                builder.begin(key)
                yield from read_object(reader, builder.write)
            elif key in NAME_KEYS:
                builder.begin((yield from read_string(reader)))
            elif key in ARGUMENTS_KEYS:
                yield from self._read_arguments(reader, builder)
            elif key in IGNORED_KEYS or not self.is_strict:
                yield from read_value(reader, lambda _: None)
            else:
                raise ValueError(f"a call has no {key}")
            is_whole = builder.call and builder.has_arguments and not self.is_strict
            if is_whole and not (yield from reader.accept(r"(?=\s*[,}])")):
                break  # small models often forget the last brace
        if self.is_strict and not builder.has_arguments:
            raise ValueError("the call has no arguments")
        builder.end()

    def _read_arguments(self, reader: Reader, builder: CallBuilder) -> Parsing[None]:
        if (yield from reader.accept(rf"(?={QUOTE})")):  # JSON in a string, as in OpenAI's API
            builder.write((yield from read_string(reader)).strip() or "{}")
        else:
            yield from read_object(reader, builder.write)


class PythonCalls:
    """A list of calls with keyword arguments: `[weather(city="Oslo")]`."""

    def read(self, reader: Reader, builder: CallBuilder, name: str) -> Parsing[None]:
        yield from reader.expect(r"\s*\[")
        yield from self._read_call(reader, builder)
        while (yield from has_next(reader, "]", is_first=False)):
            yield from self._read_call(reader, builder)

    def _read_call(self, reader: Reader, builder: CallBuilder) -> Parsing[None]:
        builder.begin((yield from reader.expect(PYTHON_CALL))["name"])
        while (yield from has_next(reader, ")", is_first=not builder.has_arguments)):
            builder.write_key((yield from reader.expect(PYTHON_KEYWORD))["key"])
            if (yield from reader.accept(rf"(?={QUOTE})")):
                yield from write_string(reader, builder.write, AFTER_PYTHON_ARGUMENT)
            else:
                yield from read_value(reader, builder.write)
        builder.end_object()


@dataclass(frozen=True)
class TaggedArguments:
    """Arguments as bare text between tags. The three tags are markup."""

    opening: str
    closing: str
    # What ends the call.
    end: str
    # Whether a line break may lie between a value and each of its tags.
    is_padded: bool = False
    # Whether a value may be wrapped in XML's CDATA.
    has_cdata: bool = False

    def read(self, reader: Reader, builder: CallBuilder, name: str) -> Parsing[None]:
        schema = builder.begin(name)
        while not (yield from reader.accept(pattern_of(f" {self.end}"))):
            tag = yield from reader.expect(pattern_of(f" {self.opening}"))
            builder.write_key(tag["key"])
            types = schema.member(tag["key"]).types
            written_type = tag.groupdict().get("type")
            # DeepSeek writes string="true", and Kimi type="string".
            if written_type in ("true", "string"):
                types = {"string"}
            elif written_type and types != {"string"}:
                types = set()
            end = yield from self._read_value_start(reader)
            yield from _read_bare_value(reader, builder, types, end)
        builder.end_object()

    def _read_value_start(self, reader: Reader) -> Parsing[str]:
        """Reads what lies before a value's text, and returns the pattern that ends the text."""
        opening = pattern_of(self.opening)
        # A value may hold its closing tag, as long as no other tag of the call follows that.
        closing = rf"{pattern_of(self.closing)}(?=\s*(?:{opening}|{pattern_of(self.end)}))"
        if self.has_cdata and (yield from reader.accept(regex.escape("<![CDATA["))):
            return rf"\]\]>{closing}"
        if self.is_padded:
            yield from reader.accept("\n")
            closing = rf"\n?{closing}"
        return rf"{closing}|(?P<unclosed>\n{opening})"


@dataclass(frozen=True)
class NestedTags:
    """Arguments as XML elements, in which arrays hold `item` elements. A prefix marks each tag."""

    prefix: str
    # What ends the call, as markup.
    end: str

    def read(self, reader: Reader, builder: CallBuilder, name: str) -> Parsing[None]:
        schema = builder.begin(name)
        while not (yield from reader.accept(pattern_of(f" {self.end}"))):
            key = (yield from reader.expect(self._opening))["key"]
            builder.write_key(key)
            yield from self._read_element(reader, builder, schema.member(key), depth=0)
        builder.end_object()

    @property
    def _opening(self) -> str:
        return rf"\s*{regex.escape(self.prefix)}<(?P<key>[^/<>\n][^<>\n]*)>"

    def _read_element(
        self, reader: Reader, builder: CallBuilder, schema: Schema, depth: int
    ) -> Parsing[None]:
        """Reads an element's content and its closing tag."""
        if depth > MAX_DEPTH:
            raise ValueError("the value is nested too deeply")
        closing = rf"{regex.escape(self.prefix)}</[^<>\n]+>"
        types = schema.types
        child = yield from reader.accept(self._opening)
        is_empty = yield from reader.accept(rf"(?=\s*{closing})")
        if not child and not (is_empty and types & {"array", "object"}):
            yield from _read_bare_value(reader, builder, types, closing)
            return
        has_items = child is not None and child["key"] == "item"
        is_array = "array" in types or (has_items and "object" not in types)
        builder.write("[" if is_array else "{")
        while child:
            key = child["key"]
            builder.write("" if is_array else f'"{escaped(key)}": ')
            inner = schema.item() if is_array else schema.member(key)
            yield from self._read_element(reader, builder, inner, depth + 1)
            child = yield from reader.accept(self._opening)
            builder.write(", " if child else "")
        yield from reader.expect(rf"\s*{closing}")
        builder.write("]" if is_array else "}")


def _read_bare_value(
    reader: Reader, builder: CallBuilder, types: set[str], end: str
) -> Parsing[None]:
    """Reads text up to the pattern `end`, and writes it as a value of one of the types.

    Only a string streams. Any other value is held, as it stays a string if it is no valid literal.
    """
    is_null = "null" in types and (yield from reader.accept(rf"(?=(?:null|None)(?:{end}))"))
    if "string" in types and not is_null:
        builder.write('"')
        found = yield from reader.read_until(end, lambda text: builder.write(escaped(text)))
        builder.write('"')
    else:
        pieces: list[str] = []
        found = yield from reader.read_until(end, pieces.append)
        builder.write(as_json("".join(pieces)))
    if found.groupdict().get("unclosed"):
        raise ValueError("a closing tag is missing")
