"""The request bodies and responses that several groups of routes share."""

import asyncio
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Header, Request, Response

from ...app import App
from ...callbacks import StreamEvent, TokenStream
from ...client_requests.base import Body
from ...library.files import safe_name
from ...owners import Owner
from ...store.records import ChatSettings
from ...types import Json
from ..views import chat_view

MESSAGE_PATH = "/{chat_id}/messages/{message_id}"


def origin_of(key: str | None) -> str | None:
    """Returns the origin of the message that an action with this idempotency key stores."""
    return f"page:{key}" if key else None


def _request_origin(idempotency_key: Annotated[str | None, Header()] = None) -> str | None:
    return origin_of(idempotency_key)


Origin = Annotated[str | None, Depends(_request_origin)]


class WithSettings(Body):
    """A body that carries the chat's settings as the page has them."""

    settings: ChatSettings


def open_chat_view(app: App, caller: Owner, chat_id: str, around: int | None = None) -> Json:
    """Opens a chat, at its end or around one message, and returns it for the page to draw."""
    return chat_view(app.chats.open(caller, chat_id, around), app.user_library(caller).characters)


async def events_until_disconnect(http: Request, stream: TokenStream) -> list[StreamEvent]:
    """Returns all of a stream's events, and cancels its work if the page stops waiting."""
    # The body has been read, so the only message left to receive is the disconnect.
    disconnect = asyncio.ensure_future(http.receive())
    disconnect.add_done_callback(lambda _: stream.cancel())
    try:
        return [event async for event in stream]
    finally:
        disconnect.cancel()


def download(data: bytes, name: str, suffix: str) -> Response:
    """Returns a response that the browser saves as a file."""
    file_name = quote(f"{safe_name(name) or 'export'}{suffix}")
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{file_name}",
        "Cache-Control": "no-store",
    }
    return Response(data, headers=headers, media_type="application/octet-stream")
