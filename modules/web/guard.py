"""Keeps other web sites from using the server through a visitor's browser."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

PROXY_HEADERS = (
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_local(connection: HTTPConnection) -> bool:
    """A proxy on this machine passes on other machines' requests, and says so."""
    is_passed_on = any(name in connection.headers for name in PROXY_HEADERS)
    return bool(connection.client and is_loopback(connection.client.host)) and not is_passed_on


class SameSiteGuard:
    def __init__(self, app: ASGIApp, listen_host: str, needs_key: bool = False) -> None:
        """Where every request needs a key, another site's page can do nothing without it."""
        self._needs_key = needs_key
        self._app = app
        self._local_only = is_loopback(listen_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        if not refusal:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse(refusal, 403)(scope, receive, send)

    def _refusal(self, headers: Headers) -> str | None:
        host = headers.get("host", "")
        try:
            host_name = urlsplit(f"//{host}").hostname or ""
            origin = urlsplit(headers.get("origin", f"//{host}")).netloc
        except ValueError:
            return "The Host or Origin header is malformed."
        # A foreign name that leads to this machine is how DNS rebinding gets in.
        if self._local_only and not is_loopback(host_name):
            return "Inglenook answers to localhost only. Start it with --listen for other names."
        if origin != host and not self._needs_key:
            return "Inglenook does not take requests from other sites' pages."
        return None
