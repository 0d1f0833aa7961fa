"""Gives an argument that was written as bare text the type that the tool's schema declares."""

import contextlib
import json
from functools import partial
from typing import Any

from .literals import PYTHON_CONSTANTS


class Schema:
    """A part of a tool's JSON Schema. What is missing or malformed declares nothing."""

    def __init__(self, part: Any, root: dict[str, Any]) -> None:
        self._root = root
        self._choices = _choices(part, root)

    @property
    def types(self) -> set[str]:
        """The JSON types that it allows."""
        types: set[str] = set()
        for choice in self._choices:
            types.update(map(str, _as_list(choice.get("type", []))))
            values = [*_as_list(choice.get("enum", [])), choice.get("const")]
            if any(isinstance(value, str) for value in values):
                types.add("string")
            if choice.get("nullable") is True:
                types.add("null")
        return types

    def member(self, key: str) -> "Schema":
        """Returns the schema of an object's member."""
        parts = [
            _as_dict(choice.get("properties")).get(key, choice.get("additionalProperties"))
            for choice in self._choices
        ]
        return Schema({"anyOf": parts}, self._root)

    def item(self) -> "Schema":
        """Returns the schema of an array's items."""
        return Schema({"anyOf": [choice.get("items") for choice in self._choices]}, self._root)


def as_json(text: str) -> str:
    """Returns the JSON of a JSON or Python literal. Any other text becomes a string."""
    for parse in (partial(json.loads, strict=False), _python_literal):
        with contextlib.suppress(ValueError, RecursionError):
            result = json.dumps(parse(text), ensure_ascii=False, allow_nan=False)
            result.encode()  # this raises for half a surrogate pair
            return result
    return json.dumps(text, ensure_ascii=False)


def _python_literal(text: str) -> Any:
    if not text.lstrip().startswith(("[", "{")):
        return json.loads(PYTHON_CONSTANTS.get(text.strip(), text))
    # Imported only now, because that takes most of a second. It does not need torch.
    from transformers.utils.chat_parsing.content_parsers import parse_content

    [call] = parse_content(f"[f(value={text})]", "python-call-list", {})
    [value] = call["arguments"].values()
    return value


def _choices(part: Any, root: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns a schema, and all that it refers to or combines."""
    choices: dict[int, dict[str, Any]] = {}
    waiting = [part]
    while waiting:
        choice = waiting.pop()
        if isinstance(choice, dict) and id(choice) not in choices:  # it may refer to itself
            choices[id(choice)] = choice
            waiting += _inner_schemas(choice, root)
    return list(choices.values())


def _inner_schemas(schema: dict[str, Any], root: dict[str, Any]) -> list[Any]:
    inner = [part for key in ("anyOf", "oneOf", "allOf") for part in _as_list(schema.get(key))]
    if "$ref" in schema:
        target: Any = root
        for step in str(schema["$ref"]).split("/")[1:]:
            target = _as_dict(target).get(step)
        inner.append(target)
    return inner


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
