"""Compiles an output format for llguidance, or says where it is wrong. No model is needed."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher

from ...backends.grammar_checks import GRAMMARS, can_begin
from ...errors import BadInput
from ...types import Grammar, OutputKind
from ...workers.client import WorkerExited
from .gbnf import as_lark

MAX_CHARACTERS = 200_000
# Free white space would let a model write nothing else until its length runs out.
ONE_LINE_JSON = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# As a schema's `x-guidance`, this ignores the keywords that cannot be enforced, instead of
# refusing.
LENIENT = {"lenient": True}
ANY_OBJECT = {"type": "object"}
DEFINITIONS = ("$defs", "definitions")
SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", *DEFINITIONS)
SCHEMA_LIST_KEYWORDS = ("anyOf", "oneOf", "allOf", "prefixItems")
SINGLE_SCHEMA_KEYWORDS = ("items", "additionalProperties")
REGEX_ERROR = re.compile(r"regex parse error:\n {4}(.*)\n {4}( *)\^+\nerror: (.*)")
KIND_NAMES = {
    "json_schema": "The JSON Schema",
    "regex": "The regular expression",
    "gbnf": "The grammar",
}


@lru_cache(maxsize=32)
def compile_grammar(kind: OutputKind, source: str, field: str = "output") -> Grammar | None:
    """Returns the grammar for an output format, or None for free text.

    Raises BadInput, for the request's `field`, if the source is invalid. It blocks.
    """
    if kind == "text":
        return None
    if kind == "json":
        return Grammar(kind, json.dumps(ANY_OBJECT), _from_schema(ANY_OBJECT))
    try:
        if not 0 < len(source.strip()) <= MAX_CHARACTERS:
            raise ValueError(f"it must have from 1 to {MAX_CHARACTERS:,} characters")
        return Grammar(kind, source, GRAMMARS.call(_compile, kind, source))
    except ValueError as error:
        problem = str(error).rstrip(".")
    except RecursionError:
        problem = "it is nested too deeply"
    except WorkerExited as exit_reason:
        problem = f"compiling it {exit_reason}"
    raise BadInput(f"{KIND_NAMES[kind]} cannot be used: {problem}.", field)


def _compile(kind: OutputKind, source: str) -> str:
    compilers = {"json_schema": _compile_schema, "regex": _compile_regex, "gbnf": _compile_gbnf}
    grammar = compilers[kind](source)
    if not can_begin(grammar):
        raise ValueError("no text fits it, or it is too complex")
    return grammar


def _compile_schema(source: str) -> str:
    try:
        schema = json.loads(source)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    if not isinstance(schema, dict):
        raise ValueError("it must be a JSON object")
    grammar = _from_schema(schema)
    if LLMatcher.validate_grammar(grammar):
        pointer, problem = _deepest_error(schema, schema, "#")
        raise ValueError(f"at {pointer}: {problem}")
    return grammar


def _from_schema(schema: dict[str, Any]) -> str:
    options = ONE_LINE_JSON
    if schema.get("x-guidance") == LENIENT:
        options = options | LENIENT
    return _lark(f"start: %json {json.dumps({**schema, 'x-guidance': options})}")


def _lark(rules: str) -> str:
    """Marks Lark rules as an llguidance grammar, in the one format that llama.cpp takes too."""
    return f"%llguidance {{}}\n{rules}"


def _deepest_error(schema: Any, root: dict[str, Any], pointer: str) -> tuple[str, str]:
    """Returns the JSON pointer and the message of a schema's innermost error.

    The message is empty if the schema is valid. llguidance does not say where an error is, so each
    subschema is validated alone.
    """
    if isinstance(schema, bool):
        return pointer, ""
    if not isinstance(schema, dict):
        return pointer, "a schema must be an object"
    definitions = {key: root[key] for key in DEFINITIONS if key in root}
    problem = LLMatcher.validate_grammar(_from_schema({**definitions, **schema}))
    if not problem:
        return pointer, ""
    for step, subschema in _subschemas(schema):
        inner_pointer, inner_problem = _deepest_error(subschema, root, f"{pointer}/{step}")
        if inner_problem:
            return inner_pointer, inner_problem
    return pointer, _short_message(problem)


def _subschemas(schema: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields the schemas directly inside a schema, each with its relative path."""
    # Definitions come first, because an error in one also shows wherever it is used.
    for key, value in sorted(schema.items(), key=lambda item: item[0] not in DEFINITIONS):
        if key in SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            yield from ((f"{key}/{name}", part) for name, part in value.items())
        elif key in SCHEMA_LIST_KEYWORDS and isinstance(value, list):
            yield from ((f"{key}/{index}", part) for index, part in enumerate(value))
        elif key in SINGLE_SCHEMA_KEYWORDS:
            yield key, value


def _compile_regex(source: str) -> str:
    [wrapped] = json.loads(LLMatcher.grammar_from_regex(source))["grammars"]
    grammar = _lark(wrapped["lark_grammar"])
    problem = LLMatcher.validate_grammar(grammar)
    if problem:
        raise ValueError(_short_message(problem))
    return grammar


def _compile_gbnf(source: str) -> str:
    grammar = _lark(as_lark(source))
    problem = LLMatcher.validate_grammar(grammar)
    if problem:
        raise ValueError(_short_message(problem))
    return grammar


def _short_message(problem: str) -> str:
    """Shortens a message of llguidance's, which has several lines and quotes its own notation."""
    match = REGEX_ERROR.search(problem)
    if match:
        pattern, indentation, message = match.groups()
        return f"{message}, at character {len(indentation) + 1} of {pattern}"
    first_line = problem.splitlines()[0]
    return re.sub(r"^at \d+\(\d+\): (failed to compile JSON schema: )?", "", first_line)
