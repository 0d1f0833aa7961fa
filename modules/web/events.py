"""Server-sent events."""

import json
from collections.abc import AsyncIterator, Callable
from typing import Any

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send


class EventStream(StreamingResponse):
    """Sends each payload as JSON, or as it is if it is text. `on_close` runs however that ends."""

    def __init__(
        self, payloads: AsyncIterator[Any], on_close: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(
            (f"data: {p if isinstance(p, str) else json.dumps(p)}\n\n" async for p in payloads),
            media_type="text/event-stream",
            # The second header keeps nginx from collecting the stream before passing it on.
            headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
        )
        self._on_close = on_close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._on_close()
