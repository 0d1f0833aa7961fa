"""Keeps other web sites from using the server through a visitor's browser."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class SameSiteGuard:
    def __init__(self, app: ASGIApp, listen_host: str) -> None:
        self._app = app
        self._local_only = is_loopback(listen_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        handler = PlainTextResponse(refusal, 403) if refusal else self._app
        await handler(scope, receive, send)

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
        if origin != host:
            return "Inglenook does not take requests from other sites' pages."
        return None
