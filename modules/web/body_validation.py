"""Validates large request bodies on a thread. FastAPI does it on the event loop."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError

from ..client_requests.validation import describe_validation_error
from ..errors import RequestTooLarge

# Up to this size, even a body that is all mistakes is validated in a moment.
SMALL_BYTES = 4096
# Parsing JSON holds the GIL, for a time that grows with the number of values and not with their
# length. Commas and opening brackets bound that number, and are quick to count.
MAX_SEPARATORS = 1_000_000


class ThreadedBodyRoute(APIRoute):
    """A route whose JSON body never holds up the event loop for long."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        model = self.body_field.field_info.annotation if self.body_field else None
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            return handler

        async def handle(request: Request) -> Response:
            data = await request.body()
            if len(data) > SMALL_BYTES:
                body = await asyncio.to_thread(_validate, model, data)
                if body is not None:
                    request = _ValidatedRequest(request, data, body)
            return await handler(request)

        return handle


class _ValidatedRequest(Request):
    """Gives FastAPI a finished model as the body's JSON, which it then takes as it is."""

    def __init__(self, request: Request, data: bytes, body: BaseModel) -> None:
        super().__init__(request.scope, request.receive)
        self._data = data
        self._validated = body

    async def body(self) -> bytes:
        return self._data

    async def json(self) -> BaseModel:
        return self._validated


def check_separators(data: bytes) -> None:
    """Raises RequestTooLarge if parsing this JSON would hold up all other threads."""
    if _count_separators(data) > MAX_SEPARATORS:
        raise RequestTooLarge(f"The request has more than the limit of {MAX_SEPARATORS:,} values.")


def _count_separators(data: bytes) -> int:
    """Counts those outside of strings, so that a long table can be sent as text."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A key and its value have four quotes, and what is left unsplit is counted whole.
    outside_strings = b"".join(unescaped.split(b'"', 4 * MAX_SEPARATORS)[::2])
    return sum(map(outside_strings.count, (b",", b"[", b"{")))


def _validate(model: type[BaseModel], data: bytes) -> BaseModel | None:
    """Returns the body, or None if it is not JSON, which FastAPI reports."""
    check_separators(data)
    try:
        values = json.loads(data)
    except (ValueError, RecursionError):
        return None
    try:
        return model.model_validate(values, from_attributes=True)
    except ValidationError as error:
        raise describe_validation_error(error.errors(include_url=False)) from None
