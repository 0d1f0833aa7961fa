"""The base classes and field types of request bodies."""

import json
import logging
import re
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, GetPydanticSchema, model_validator

from ..params import without_effect
from ..types import Json

log = logging.getLogger(__name__)

SURROGATE = re.compile("[\ud800-\udfff]")
# Says in the API's description that a field also takes a plain string.
OR_STRING = GetPydanticSchema(
    get_pydantic_json_schema=lambda schema, handler: {
        "anyOf": [{"type": "string"}, handler(schema)]
    }
)


class Body(BaseModel):
    """The base class of every request body."""

    # A length limit also makes pydantic refuse half a surrogate pair, which nothing can encode.
    model_config = ConfigDict(str_max_length=2**24)


class LenientBody(Body):
    """A body that treats null as "not given", and logs unknown fields instead of refusing them.

    Clients send many fields that this server has no use for. Those written in JavaScript also cut
    texts in the middle of an emoji, whose remaining half becomes the replacement character.
    """

    model_config = ConfigDict(extra="allow", protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _clean(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        try:
            return _encodable({name: value for name, value in data.items() if value is not None})
        except RecursionError:
            raise ValueError("is nested too deeply") from None

    @model_validator(mode="wrap")
    @classmethod
    def _log_unknown(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        body = validate(data)
        ignored = without_effect(body.model_extra or {})
        if ignored and body is not data:  # a finished body has been logged before
            log.warning("API fields that have no effect: %s", ascii(sorted(ignored))[:500])
        return body


def as_list(value: Any) -> Any:
    """Wraps a single string in a list."""
    return [value] if isinstance(value, str) else value


def _encodable(value: Any) -> Any:
    """Replaces each half of a surrogate pair, in every string of a JSON value."""
    if isinstance(value, str):
        return value if value.isascii() else SURROGATE.sub("\N{REPLACEMENT CHARACTER}", value)
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    if isinstance(value, dict):
        return {_encodable(name): _encodable(item) for name, item in value.items()}
    return value


def _require_encodable(value: Json) -> Json:
    """Refuses NaN and half a surrogate pair, which can be parsed but not sent on as JSON."""
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    return value


JsonObject = Annotated[Json, AfterValidator(_require_encodable)]
