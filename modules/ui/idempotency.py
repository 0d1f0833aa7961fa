"""Makes an action of the page happen once, however often its request is sent."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..library.files import MEGABYTE
from ..owners import Owner

MAX_ACTIONS = 1000
MAX_KEPT_BYTES = 32 * MEGABYTE


@dataclass
class _Action:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # The response, if it was a success.
    messages: list[Message] = field(default_factory=list)
    size: int = 0


class IdempotencyMiddleware:
    """Answers a request whose `Idempotency-Key` has succeeded before with that first response.

    It goes inside SecurityMiddleware. Responses stay in memory, since they may show temporary
    chats. So an action that must be known after a restart also stores its key with its result.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._actions: OrderedDict[tuple[Owner, str, str], _Action] = OrderedDict()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        key = Headers(scope=scope).get("idempotency-key") if scope["type"] == "http" else None
        if not key:
            await self._app(scope, receive, send)
            return
        owner = scope["state"]["user"].owner
        action = self._actions.setdefault((owner, scope["path"], key), _Action())
        async with action.lock:
            messages = action.messages or await self._run(action, scope, receive)
        for message in messages:
            await send(message)

    async def _run(self, action: _Action, scope: Scope, receive: Receive) -> list[Message]:
        messages: list[Message] = []

        async def record(message: Message) -> None:
            messages.append(message)

        await self._app(scope, receive, record)
        if messages[0]["status"] < 400:
            action.messages = messages
            action.size = sum(len(message.get("body", b"")) for message in messages)
        self._forget_oldest()
        return messages

    def _forget_oldest(self) -> None:
        size = sum(action.size for action in self._actions.values())
        while len(self._actions) > MAX_ACTIONS or (
            size > MAX_KEPT_BYTES and len(self._actions) > 1
        ):
            size -= self._actions.popitem(last=False)[1].size
