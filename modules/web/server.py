"""A FastAPI application with Inglenook's guard, its error shape and a known caller."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from ..errors import BadInput, Busy, Forbidden, InglenookError, summarise
from ..owners import LOCAL_OWNER, Owner
from ..settings import Settings
from .guard import SameSiteGuard, is_loopback

RETRY_SECONDS = 5


class Body(BaseModel):
    # A length limit also makes pydantic refuse half a surrogate pair, which nothing can encode.
    model_config = ConfigDict(str_max_length=2**24)


async def _identify() -> Owner:
    return LOCAL_OWNER


async def _identify_admin(request: Request) -> Owner:
    if not (request.client and is_loopback(request.client.host)):
        raise Forbidden("This can only be done on the computer that Inglenook runs on.")
    return LOCAL_OWNER


Caller = Annotated[Owner, Depends(_identify)]
# One who may download and delete models, and change how they are loaded.
Admin = Annotated[Owner, Depends(_identify_admin)]


def new_server(settings: Settings) -> FastAPI:
    server = FastAPI(title="Inglenook", docs_url=None, redoc_url=None, openapi_url=None)
    server.add_middleware(SameSiteGuard, listen_host=settings.host)
    for kind in (InglenookError, RequestValidationError, HTTPException, Exception):
        server.add_exception_handler(kind, _respond_with_error)
    return server


def error_body(error: InglenookError) -> dict[str, Any]:
    """OpenAI's shape, which the page reads too."""
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {
        "error": {"message": str(error), "type": kind, "param": error.field, "code": error.code}
    }


async def _respond_with_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        error = _describe(max(error.errors(), key=lambda problem: len(problem["loc"])))
    elif isinstance(error, HTTPException):
        status, error = (
            error.status_code,
            BadInput(f"{error.detail}: {request.method} {request.url.path}"),
        )
        error.status = status
    if not isinstance(error, InglenookError):
        error = InglenookError(f"Something went wrong: {summarise(error)}. The log has details.")
    headers = {"Retry-After": str(RETRY_SECONDS)} if isinstance(error, Busy) else None
    return JSONResponse(error_body(error), error.status, headers)


def _describe(problem: Mapping[str, Any]) -> BadInput:
    field = ".".join(map(str, problem["loc"][1:]))
    if problem["type"] == "json_invalid" or not field:
        return BadInput("The body must be a JSON object, sent as Content-Type: application/json.")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if problem["type"] == "missing":
        reason = "is required"
    elif problem["type"] == "too_short":
        reason = "must not be empty"
    elif problem["type"] == "literal_error":
        reason += f", not {ascii(problem['input'])[:60]}"
    return BadInput(f"{field} {reason}.", field)
