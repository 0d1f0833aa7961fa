"""The kinds of sampling parameter, and how a value of each is checked."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

MAX_BIAS = 100
MAX_ITEMS = 1000
MAX_CHARACTERS = 200_000
BIAS = re.compile(r'\s*(\d+|"(?:\\.|[^"\\])+")\s*:\s*([-+]?[\d.]+(?:e-?\d+)?)\s*(?:,|$)')
BIAS_LIST = re.compile(f"(?:{BIAS.pattern})*")

# A token's id, or a text.
Word = int | str


class LimitPassed(ValueError):
    """A list is too long. The text follows the name of its parameter."""


@dataclass(frozen=True)
class Param:
    """Describes a sampling parameter, for both its control in the page and its validation."""

    kind: ClassVar[str]
    label: str
    help: str
    # The collapsible section that holds it in the page. Without one, it is always visible.
    group: str | None = field(default=None, kw_only=True)

    @property
    def accepted(self) -> str:
        """The valid values in words, to follow "must be" in an error message."""
        raise NotImplementedError

    def schema(self) -> CoreSchema:
        """Returns the pydantic schema that validates a value."""
        raise NotImplementedError

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        form = {"type": "string"} if isinstance(self, ListParam) else handler(self.schema())
        return {**form, "description": self.help}

    def __get_pydantic_core_schema__(self, source: type, _: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.custom_error_schema(
            self.schema(), "out_of_range", custom_error_message=f"must be {self.accepted}"
        )


@dataclass(frozen=True)
class Number(Param):
    """A number in a range. With a step of 1, it must be a whole number."""

    kind = "number"
    low: float
    high: float
    step: float = 1
    # The useful part of the range. Without one, the page shows a number field.
    slider: tuple[float, float] | None = None

    @property
    def whole(self) -> bool:
        return self.step == 1

    @property
    def accepted(self) -> str:
        return f"a {'whole ' if self.whole else ''}number from {self.low} to {self.high}"

    def schema(self) -> CoreSchema:
        if self.whole:
            return core_schema.int_schema(ge=int(self.low), le=int(self.high))
        return core_schema.float_schema(ge=self.low, le=self.high, allow_inf_nan=False)


@dataclass(frozen=True)
class Switch(Param):
    """A parameter that is true or false."""

    kind = "switch"

    @property
    def accepted(self) -> str:
        return "true or false"

    def schema(self) -> CoreSchema:
        return core_schema.bool_schema()


@dataclass(frozen=True)
class ListParam(Param):
    """A list that is stored as one string, as in TextGen. A list or a mapping is accepted too."""

    kind = "text"
    # The valid values, in words.
    form: str
    # Converts a value to its canonical string, or raises ValueError.
    spell: Callable[[Any], str]

    @property
    def accepted(self) -> str:
        return self.form

    def schema(self) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._validate)

    def __get_pydantic_core_schema__(self, source: type, _: GetCoreSchemaHandler) -> CoreSchema:
        return self.schema()

    def _validate(self, value: Any) -> str:
        try:
            if isinstance(value, str):
                _check_limit(len(value), MAX_CHARACTERS, "characters")
            text = self.spell(value)
            _check_limit(len(text), MAX_CHARACTERS, "characters")
            return text
        except LimitPassed as error:
            reason = str(error)
        except ValueError:
            reason = f"must be {self.accepted}"
        raise PydanticCustomError("out_of_range", "{reason}", {"reason": reason})


@dataclass(frozen=True)
class SamplerOrder(ListParam):
    """The order in which the samplers run, which has its own control in the page."""

    kind = "order"


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise LimitPassed(f"has {count:,} {unit}, and the limit is {limit:,}")


def _format_word(word: Any) -> str:
    """Returns a token id or a non-empty text as JSON. Raises ValueError for anything else."""
    is_id = type(word) is int and 0 <= word < 2**31
    if not (is_id or (isinstance(word, str) and word.encode())):
        raise ValueError
    return json.dumps(word, ensure_ascii=False)


@lru_cache(maxsize=64)
def parse_words(text: str) -> tuple[Word, ...]:
    """Parses a comma-separated list of token ids and quoted texts."""
    listed = text.strip().rstrip(",")
    if '"' not in listed and re.search(r"[^\W\d]", listed) and "," not in listed:
        return (text,)  # one text needs no quotes
    return tuple(json.loads(listed if listed.startswith("[") else f"[{listed}]", strict=False))


def _as_id(word: Any) -> Any:
    """Converts digits to a token id, because YAML lists and JSON keys give ids as strings."""
    return int(word) if isinstance(word, str) and word.isdecimal() else word


def _words(value: Any) -> Sequence[Any]:
    try:
        words = value if isinstance(value, list | tuple) else parse_words(str(value))
    except RecursionError:
        raise ValueError from None
    _check_limit(len(words), MAX_ITEMS, "entries")
    return words


def format_words(value: Any) -> str:
    """Returns token ids and texts as their canonical string, such as `12, " the"`."""
    words = _words(value)
    if isinstance(value, list | tuple):  # in a string, quoted digits are meant as text
        words = [_as_id(word) for word in words]
    return ", ".join(map(_format_word, words))


def format_texts(value: Any) -> str:
    """Returns a list of texts as its canonical string. Token ids raise ValueError."""
    if not all(isinstance(word, str) for word in _words(value)):
        raise ValueError
    return ", ".join(map(_format_word, _words(value)))


@lru_cache(maxsize=64)
def parse_biases(text: str) -> tuple[tuple[Word, float], ...]:
    """Parses a string of logit biases into pairs of a token id or text, and its bias."""
    # A search that is not anchored would take minutes on a long run of digits or spaces.
    text = text.strip()
    if not BIAS_LIST.fullmatch(text):
        raise ValueError
    return tuple((json.loads(word, strict=False), float(bias)) for word, bias in BIAS.findall(text))


def format_biases(value: Any) -> str:
    """Returns logit biases as their canonical string, such as `12: -5, " the": 2`."""
    if isinstance(value, Mapping):
        _check_limit(len(value), MAX_ITEMS, "entries")
        pairs = tuple((_as_id(word), float(str(bias))) for word, bias in value.items())
    else:
        pairs = parse_biases(str(value))
        _check_limit(len(pairs), MAX_ITEMS, "entries")
    if not all(abs(bias) <= MAX_BIAS for _, bias in pairs):
        raise ValueError
    return ", ".join(f"{_format_word(word)}: {bias:g}" for word, bias in pairs)
