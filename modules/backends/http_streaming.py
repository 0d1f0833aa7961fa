"""What the HTTP backends share: an event loop for their replies, and an SSE reader."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx

from ..callbacks import Callback, Cancel, Done, Failed
from ..errors import GenerationFailed, InglenookError


async def event_data(response: httpx.Response) -> AsyncIterator[bytes]:
    """Yields the data of each server-sent event.

    It splits the bytes itself, because httpx's `aiter_lines` also breaks at Unicode's line
    separators.
    """
    rest = b""
    async for data in response.aiter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield line.removeprefix(b"data:").strip()


class AsyncBridge:
    """Runs a backend's replies on an event loop in a thread of its own.

    There, cancelling a reply closes its connection, which ends the server's work.
    """

    def __init__(
        self, client: httpx.AsyncClient, explain: Callable[[Exception], InglenookError]
    ) -> None:
        self.close_reason: str | None = None
        self._client = client
        self._explain = explain
        self._lock = threading.Lock()
        self._ended = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run, name="replies", daemon=True).start()

    def start(
        self, run: Callable[[], Awaitable[Done]], on_cancel: Callable[[], Done], callback: Callback
    ) -> Cancel:
        """Starts a reply, and returns the function that cancels it.

        `callback` gets the last event: the result of `run` or of `on_cancel`, or a failure.
        """
        cancelled = asyncio.Event()

        async def run_or_cancel(work: Awaitable[Done]) -> Done:
            try:
                return await work
            except asyncio.CancelledError:
                if self.close_reason:
                    raise GenerationFailed(self.close_reason) from None
                return on_cancel()

        async def reply() -> None:
            work = asyncio.ensure_future(run())
            stops = [asyncio.ensure_future(event.wait()) for event in (cancelled, self._ended)]
            for stop in stops:
                stop.add_done_callback(lambda _: work.cancel())
            ending: Done | Failed
            try:
                ending = await run_or_cancel(work)
            except InglenookError as error:
                ending = Failed(error)
            except Exception as error:
                ending = Failed(await asyncio.to_thread(self._explain, error))
            for stop in stops:
                stop.cancel()
            callback(ending)

        with self._lock:
            close_reason = self.close_reason
            if close_reason is None:
                self._loop.call_soon_threadsafe(self._loop.create_task, reply())
        if close_reason:
            callback(Failed(GenerationFailed(close_reason)))
        return lambda: self._set_from_any_thread(cancelled)

    def end(self, close_reason: str) -> None:
        """Stops the loop. Running and later replies fail with `close_reason`."""
        with self._lock:
            self.close_reason = self.close_reason or close_reason
        self._set_from_any_thread(self._ended)

    def _set_from_any_thread(self, event: asyncio.Event) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(event.set)

    def _run(self) -> None:
        async def run_until_ended() -> None:
            await self._ended.wait()
            replies = asyncio.all_tasks() - {asyncio.current_task()}
            if replies:
                await asyncio.wait(replies)
            await self._client.aclose()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(run_until_ended())
