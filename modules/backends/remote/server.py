"""Connects to a remote server, lists its models, and turns its failures into error messages."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

import httpx

from ...errors import BadInput, Busy, ContextOverflow, InglenookError, RemoteFailed, summarise
from ...library.models.remotes import RemoteModel, RemoteServer

CONNECT_SECONDS = 10
LISTING_SECONDS = 20
# A server may be silent for a long time while it loads its model, or during a long prefill.
READ_SECONDS = 300
CONTEXT_KEYS = ("max_model_len", "context_length", "context_window", "n_ctx")
MAX_MESSAGE_LENGTH = 300
# What a proxy answers in place of a server that is down.
GATEWAY_FAILURES = (502, 504)


def connection(server: RemoteServer) -> dict[str, Any]:
    """Returns the arguments of an httpx client for a server."""
    key = server.key.get_secret_value()
    return {
        "base_url": server.url,
        "headers": {"Authorization": f"Bearer {key}"} if key else {},
        "timeout": httpx.Timeout(READ_SECONDS, connect=CONNECT_SECONDS),
        "trust_env": urlsplit(server.url).hostname not in ("localhost", "127.0.0.1", "::1"),
        "limits": httpx.Limits(max_keepalive_connections=0),
    }


def with_models(server: RemoteServer) -> RemoteServer:
    """Returns a copy of a server with the models that it lists at present."""
    try:
        with httpx.Client(**connection(server)) as client:
            response = client.get("/models", timeout=LISTING_SECONDS)
            # llama.cpp lists its models to anyone, so the key is tested on another route.
            if b'"llamacpp"' in response.content:
                props_url = f"{server.url.removesuffix('/v1')}/props"
                props = client.get(props_url, timeout=LISTING_SECONDS)
                if props.status_code == 401:
                    response = props
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise connection_error(server, error) from None
    if not response.is_success:
        raise response_error(server, response)
    try:
        listing = response.json()
        models = tuple(_read_model(entry, listing) for entry in listing["data"] or ())
    except (ValueError, KeyError, TypeError, AttributeError):
        raise RemoteFailed(
            f"{server.url}/models is not a list of models. The address usually ends in /v1."
        ) from None
    return server.model_copy(update={"models": models})


def answers(server: RemoteServer) -> bool:
    """Returns whether a server is there. Any response counts, even a refusal."""
    try:
        with httpx.Client(**connection(server)) as client:
            response = client.head("/models", timeout=CONNECT_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
    return response.status_code not in GATEWAY_FAILURES


def _read_model(entry: dict[str, Any], listing: dict[str, Any]) -> RemoteModel:
    fields = {**(entry.get("meta") or {}), **entry}
    stated = [fields.get(key) for key in CONTEXT_KEYS]
    lengths = [length for length in stated if isinstance(length, int) and length > 0]
    # llama.cpp gives capabilities in a second list, in Ollama's format. If a server says nothing,
    # vision is assumed, since the server can still refuse an image.
    by_name = {item.get("name"): item.get("capabilities") for item in listing.get("models", ())}
    capabilities = by_name.get(entry["id"]) or ["multimodal"]
    inputs = (entry.get("architecture") or {}).get("input_modalities", ["image"])
    return RemoteModel(
        id=entry["id"],
        context_length=lengths[0] if lengths else None,
        owner=str(entry.get("owned_by")),
        supports_vision="multimodal" in capabilities and "image" in inputs,
    )


def response_error(server: RemoteServer, response: httpx.Response) -> InglenookError:
    """Returns the error to show for a response with an unsuccessful status."""
    status = response.status_code
    name = server.name
    if status in (401, 403):
        return RemoteFailed(
            f"{name} refused the key (status {status}). Enter it again in Settings."
        )
    if response.is_redirect:
        return RemoteFailed(f"{name} has moved (status {status}). Check its address in Settings.")
    message = error_message(server, response.content)
    if status == 429:
        wait = response.headers.get("retry-after", "")
        when = f"in {wait} seconds" if wait.isdecimal() else "soon"
        return Busy(f"{name} is busy, or over its limit: {message}. Try again {when}.")
    if status not in (400, 413, 422):
        return RemoteFailed(f"{name} answered with status {status}: {message}.")
    if "context" in message.lower():
        return ContextOverflow(f"{name} says: {message}. Set this model's context under Models.")
    return BadInput(f"{name} refused the request: {message}.")


def error_message(server: RemoteServer, body: bytes) -> str:
    """Returns the message in an error's body, without the key, which some servers repeat."""
    content: Any = body.decode(errors="replace")
    try:
        content = json.loads(content)
    except ValueError:
        if content.lstrip().startswith("<"):
            content = "a web page"
    if content and isinstance(content, list):  # Gemini's
        content = content[0]
    for name in ("error", "detail", "message"):
        if isinstance(content, dict):
            content = content.get(name, content)
    one_line = " ".join(_without_key(server, str(content)).split())
    return one_line[:MAX_MESSAGE_LENGTH].rstrip(".") or "it gave no reason"


def connection_error(server: RemoteServer, error: Exception) -> RemoteFailed:
    """Returns the error to show for an exception during a request."""
    name = server.name
    reason = _without_key(server, re.sub(r"\[.*?\] ", "", summarise(error)))
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.InvalidURL):
        return RemoteFailed(f"{name} cannot be reached at {server.url} ({reason}). Is it running?")
    if isinstance(error, httpx.TimeoutException):
        return RemoteFailed(f"{name} timed out: it said nothing for too long. Try again.")
    if isinstance(error, httpx.TransportError):
        return RemoteFailed(f"The connection to {name} broke off. Try again.")
    return RemoteFailed(f"{name} sent something that is not OpenAI's format ({reason}).")


def _without_key(server: RemoteServer, text: str) -> str:
    key = server.key.get_secret_value()
    return text.replace(key, "[the key]") if key else text
