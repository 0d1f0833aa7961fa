"""Who may use the API, and who may change how models are loaded."""

import secrets

from starlette.requests import HTTPConnection

from ..errors import Forbidden, Unauthorized
from ..settings import Settings
from ..web.guard import is_local


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._api_key, self._admin_key = settings.api_key, settings.admin_key

    async def require_use(self, connection: HTTPConnection) -> None:
        if self._api_key and not _shows(connection, self._api_key, self._admin_key):
            raise Unauthorized("Send the API key, as `Authorization: Bearer KEY` or `x-api-key`.")

    def may_switch(self, connection: HTTPConnection) -> bool:
        return not self._admin_key or _shows(connection, self._admin_key)

    async def require_switch(self, connection: HTTPConnection) -> None:
        if not self.may_switch(connection):
            raise Unauthorized("This needs the admin key.")

    async def require_admin(self, connection: HTTPConnection) -> None:
        await self.require_switch(connection)
        if not (self._api_key or self._admin_key or is_local(connection)):
            raise Forbidden("From another machine, this needs a server with --admin-key.")


def _shows(connection: HTTPConnection, *keys: str) -> bool:
    headers = connection.headers
    shown = [headers.get("authorization", "").partition(" ")[2], headers.get("x-api-key", "")]
    given = [each.strip().encode("latin-1") for each in shown]
    if connection.scope["type"] == "websocket":  # a browser cannot give one any headers
        given.append(connection.query_params.get("api_key", "").encode())
    return any(secrets.compare_digest(each, key.encode()) for each in given for key in keys if key)
