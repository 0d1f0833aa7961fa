"""Runs the requests of every API dialect: loads the model, and cancels abandoned work."""

import asyncio
import contextlib
import math
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import Request as HttpRequest
from starlette.requests import HTTPConnection

from ..app import App
from ..chat.pipeline import GenerationRequest
from ..client_requests.resolver import RequestResolver
from ..errors import Cancelled
from ..generation.models.handle import ModelHandle
from ..generation.models.settings import LoadOverrides
from ..owners import Owner
from ..web.sse import EventStream
from .keys import ApiKeys
from .response_stream import ResponseStream

AnyBody = TypeVar("AnyBody")
Result = TypeVar("Result")

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class GenerationBatch:
    """The generation requests that one API call asks for, one for each choice."""

    requests: Sequence[GenerationRequest]
    # The model that the client named. If it is installed, it is loaded first.
    model: str | None = None
    # A limit on the speed of the response. 0 means no limit.
    tokens_per_second: float = 0


class RequestRunner:
    """Starts, tracks and cancels the generations of API calls."""

    def __init__(self, app: App) -> None:
        self.app = app
        self.keys = ApiKeys(app)
        self._active: dict[ResponseStream, threading.Event] = {}
        # Keeps a second request from switching models before the first one has its lease.
        self._switch_lock = asyncio.Lock()
        # Requests that wait for a model must not use up the threads of the other routes.
        self._thread_limiter = CapacityLimiter(math.inf)

    async def respond(
        self,
        http: HttpRequest,
        batch: GenerationBatch,
        read: Callable[[ResponseStream], Awaitable[Result]],
    ) -> Result:
        """Runs a batch without streaming, and returns what `read` makes of its events."""
        stream = ResponseStream(batch.tokens_per_second)
        try:
            with self._end_on_disconnect(http, stream):
                await self.start(http, batch, stream)
                return await read(stream)
        finally:
            self.end(stream)

    async def run_to_end(self, http: HttpRequest, batch: GenerationBatch) -> ResponseStream:
        """Runs a batch without streaming, and returns the stream with its choices complete."""

        async def read(stream: ResponseStream) -> ResponseStream:
            async for _ in stream.events():
                pass
            return stream

        return await self.respond(http, batch, read)

    async def stream(
        self,
        http: HttpRequest,
        batch: GenerationBatch,
        write: Callable[[ResponseStream], AsyncIterator[Any]],
        response_class: type[EventStream] = EventStream,
    ) -> EventStream:
        """Starts a batch, and returns a streaming response of what `write` yields.

        A bad request raises here, while the response can still have an error status.
        """
        stream = ResponseStream(batch.tokens_per_second, streams_calls=True)
        with self._end_on_disconnect(http, stream):
            await self.start(http, batch, stream)
        return response_class(write(stream), lambda: self.end(stream))

    async def start(
        self, connection: HTTPConnection, batch: GenerationBatch, stream: ResponseStream
    ) -> None:
        """Starts a batch's generations. Unless this raises, the caller must call `end`."""
        self.app.models.require_capacity(len(self._active))
        stopped = threading.Event()
        self._active[stream] = stopped
        try:
            async with self.with_model(connection, batch.model, stopped):
                await self.call(self._start_generations, batch, stream, stopped)
        except BaseException:
            self.end(stream)
            raise

    def end(self, stream: ResponseStream) -> None:
        """Cancels whatever the stream still generates, and stops tracking it."""
        stopped = self._active.pop(stream, None)
        if stopped:
            stopped.set()
        stream.cancel()

    def stop_all(self) -> None:
        """Cancels every API request. The page's replies are not affected."""
        for stream in list(self._active):
            self.end(stream)

    async def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Runs a blocking function on a thread."""
        return await run_sync(function, *arguments, limiter=self._thread_limiter)

    async def translate(
        self, translator: Callable[[AnyBody, RequestResolver], Result], body: AnyBody, caller: Owner
    ) -> Result:
        """Runs a dialect's translator on a thread, since it may read files and run hooks."""
        return await self.call(translator, body, self.app.request_resolver(caller))

    async def ask_model(self, function: Callable[[ModelHandle], Result]) -> Result:
        """Calls a function with the loaded model, on a thread, and returns its result."""
        return await self.call(self._call_with_lease, function)

    async def installed_name(self, name: str | None) -> str | None:
        """Returns the name of the installed model that a client means, or None.

        Ollama's clients add ":latest" to a name that has no tag.
        """
        if not name:
            return None
        status = self.app.models.status()
        if name == status.name:
            return name
        names = await self.call(self.app.planner.names)
        for candidate in (name, name.removesuffix(":latest")):
            if candidate in names:
                return candidate
        return None

    async def load(self, name: str, changes: LoadOverrides) -> None:
        """Loads an installed model. The load continues even if the request is cancelled."""
        await self.call(self.app.planner.source, name)
        loading = self.app.models.switch(name, changes=changes)
        await asyncio.shield(asyncio.wrap_future(loading))

    @contextlib.asynccontextmanager
    async def with_model(
        self, connection: HTTPConnection, wanted: str | None, stopped: threading.Event | None = None
    ) -> AsyncIterator[None]:
        """Loads the wanted model, and keeps other API requests from switching during the block.

        It does nothing if that model is not installed, or the caller may not switch models.
        """
        name = await self.installed_name(wanted) if self.keys.may_switch(connection) else None
        if not name:
            yield
            return
        async with self._switch_lock:
            is_stopped = stopped is not None and stopped.is_set()
            loading = None if is_stopped else self.app.models.ensure_loaded(name)
            if loading:
                while not loading.done():
                    if stopped and stopped.is_set():
                        raise Cancelled("Stopped.")
                    await asyncio.sleep(POLL_SECONDS)
                loading.result()
            yield

    def _start_generations(
        self, batch: GenerationBatch, stream: ResponseStream, stopped: threading.Event
    ) -> None:
        """Starts each request. It runs on a thread, which may outlive a caller that gave up."""
        try:
            for request in batch.requests:
                stream.add(self.app.pipeline.start(request, stopped))
        finally:
            if stopped.is_set():
                stream.cancel()

    def _call_with_lease(self, function: Callable[[ModelHandle], Result]) -> Result:
        with self.app.models.lease() as model:
            return function(model)

    @contextlib.contextmanager
    def _end_on_disconnect(self, http: HttpRequest, stream: ResponseStream) -> Iterator[None]:
        """Ends the stream if the client disconnects during the block."""

        def on_disconnect(task: asyncio.Future[Any]) -> None:
            if not task.cancelled():
                self.end(stream)

        # The body has been read, so the only message left to receive is the disconnect.
        disconnect = asyncio.ensure_future(http.receive())
        disconnect.add_done_callback(on_disconnect)
        try:
            yield
        finally:
            disconnect.cancel()
