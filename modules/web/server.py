"""A FastAPI application with Inglenook's guard, its error shape and a known caller."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from ..errors import BadInput, Busy, Forbidden, InglenookError, summarise
from ..owners import LOCAL_OWNER, Owner
from ..settings import Settings
from .guard import SameSiteGuard, is_local

RETRY_SECONDS = 5


class Body(BaseModel):
    # A length limit also makes pydantic refuse half a surrogate pair, which nothing can encode.
    model_config = ConfigDict(str_max_length=2**24)


async def _identify() -> Owner:
    return LOCAL_OWNER


async def _is_at_the_machine(connection: HTTPConnection) -> bool:
    return is_local(connection)


async def _identify_admin(connection: HTTPConnection) -> Owner:
    if not is_local(connection):
        raise Forbidden("This can only be done on the computer that Inglenook runs on.")
    return LOCAL_OWNER


AtTheMachine = Annotated[bool, Depends(_is_at_the_machine)]
Caller = Annotated[Owner, Depends(_identify)]
# One who may download and delete models, and change how they are loaded.
Admin = Annotated[Owner, Depends(_identify_admin)]


Shape = Callable[[InglenookError], dict[str, Any]]


def new_server(settings: Settings) -> FastAPI:
    server = FastAPI(title="Inglenook", docs_url=None, redoc_url=None, openapi_url=None)
    server.add_middleware(SameSiteGuard, listen_host=settings.host)
    answer_errors(server, lambda path: error_body)
    return server


def answer_errors(server: FastAPI, shape_at: Callable[[str], Shape]) -> None:
    async def respond(request: Request, raised: Exception) -> Response:
        error = as_ours(raised)
        headers = dict(getattr(raised, "headers", None) or {})
        if isinstance(raised, HTTPException):
            error = BadInput(f"{raised.detail}: {request.method} {request.url.path}")
            error.status = raised.status_code
        elif isinstance(error, Busy):
            headers["Retry-After"] = str(RETRY_SECONDS)
        # In ASCII, since a message may quote half a surrogate pair.
        body = json.dumps(shape_at(request.url.path)(error))
        return Response(body, error.status, headers, "application/json")

    for kind in (InglenookError, RequestValidationError, ValidationError, HTTPException, Exception):
        server.add_exception_handler(kind, respond)


def error_body(error: InglenookError) -> dict[str, Any]:
    """OpenAI's shape, which the page reads too."""
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {
        "error": {"message": str(error), "type": kind, "param": error.field, "code": error.code}
    }


def as_ours(error: Exception) -> InglenookError:
    if isinstance(error, RequestValidationError | ValidationError):
        problem = max(error.errors(), key=lambda problem: len(problem["loc"]))
        return _describe(problem, problem["loc"][isinstance(error, RequestValidationError) :])
    if isinstance(error, InglenookError):
        return error
    return InglenookError(f"Something went wrong: {summarise(error)}. The log has details.")


def _describe(problem: Mapping[str, Any], place: Sequence[str | int]) -> BadInput:
    field = ".".join(str(step) for step in place if "[" not in str(step))  # that is a union's arm
    if problem["type"] == "json_invalid" or not field:
        return BadInput("The body must be a JSON object, sent as Content-Type: application/json.")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if problem["type"] == "missing":
        reason = "is required"
    elif problem["type"] == "too_short":
        reason = "must not be empty"
    elif problem["type"] == "extra_forbidden":
        reason = "is not accepted here"
    elif problem["type"] == "literal_error":
        reason += f", not {ascii(problem['input'])[:60]}"
    return BadInput(f"{field}{' ' if reason[:1].islower() else ': '}{reason.rstrip('.')}.", field)
