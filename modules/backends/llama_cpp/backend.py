"""The web process's end of llama.cpp's server."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import AsyncIterator
from typing import Any

import httpx

from ...boundary import ModelInfo, Placement, Task
from ...callbacks import Callback, Cancel, Done, Failed, Progress
from ...engine.messages import Serving
from ...errors import GenerationFailed, InglenookError, summarise
from ..process import EXIT_GRACE_SECONDS, UNLOADED, ChildProcess, obituary
from .exchange import Exchange, refusal
from .requests import UNAVAILABLE

log = logging.getLogger(__name__)

# Replies share one context. One starts once there is room for its prompt and this much more.
EXPECTED_REPLY_TOKENS = 256


class LlamaBackend:
    """Replies run on an event loop of their own, where cancelling one closes its connection."""

    def __init__(self, worker: ChildProcess, serving: Serving, context: int, parallel: int) -> None:
        self.worker = worker
        self._parallel = parallel
        self._closing = False
        self._farewell: str | None = None
        self._lock = threading.Lock()
        self._reserved: list[int] = []
        self._line, self._room, self._ended = asyncio.Lock(), asyncio.Event(), asyncio.Event()
        connection: dict[str, Any] = {
            "base_url": serving.address,
            "headers": {"Authorization": f"Bearer {serving.key}"},
            "timeout": None,
            "trust_env": False,  # a proxy must not see prompts
            # llama.cpp closes idle connections, which a request could run into.
            "limits": httpx.Limits(max_keepalive_connections=0),
        }
        self._client, self._async_client = (
            httpx.Client(**connection),
            httpx.AsyncClient(**connection),
        )
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, name="llama-replies", daemon=True).start()
        self._watcher = threading.Thread(target=self._watch, name="llama-watcher", daemon=True)
        self._watcher.start()

        props = self._ask("GET", "/props")
        special = {name: props[name] for name in ("bos_token", "eos_token")}
        self._bos_id, self._end_id = (self._single_token(text) for text in special.values())
        self.info = ModelInfo(
            Placement(serving.device, props["model_ftype"].split()[0]),
            context,
            special_tokens=special,
            method="llama.cpp",
            unavailable=UNAVAILABLE,
            can_chart=False,
        )

    @property
    def alive(self) -> bool:
        return self._farewell is None and self.worker.alive

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        tokens = self._tokenize(text, add_special_tokens)
        # A text that spells out its own BOS must not get a second one.
        return tokens[1:] if add_special_tokens and tokens[:2] == [self._bos_id] * 2 else tokens

    def generate(self, task: Task, callback: Callback) -> Cancel:
        cancelled = asyncio.Event()

        def cancel() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(cancelled.set)

        with self._lock:
            if (farewell := self._farewell) is None:
                asyncio.run_coroutine_threadsafe(self._reply(task, callback, cancelled), self._loop)
        if farewell:
            callback(Failed(GenerationFailed(farewell)))
        return cancel

    def close(self) -> None:
        self._closing = True
        self.worker.kill()
        self._watcher.join()

    async def _reply(self, task: Task, callback: Callback, cancelled: asyncio.Event) -> None:
        exchange = Exchange(self._async_client, task, callback)

        async def run() -> Done:
            async with self._turn(task, callback):
                return await exchange.run(self.info.context_length, self._end_id)

        work, stop = asyncio.ensure_future(run()), asyncio.ensure_future(cancelled.wait())
        stop.add_done_callback(lambda _: work.cancel())
        ending: Done | Failed
        try:
            ending = await work
        except asyncio.CancelledError:
            ending = exchange.done("cancelled")
        except InglenookError as error:
            ending = Failed(error)
        except Exception as error:
            ending = Failed(await asyncio.to_thread(self._explain, error))
        stop.cancel()
        callback(ending)

    @contextlib.asynccontextmanager
    async def _turn(self, task: Task, callback: Callback) -> AsyncIterator[None]:
        need = len(task.prompt) + min(task.sampling.max_new_tokens, EXPECTED_REPLY_TOKENS)

        def must_wait() -> bool:
            is_full = sum(self._reserved) + need > self.info.context_length
            return len(self._reserved) >= self._parallel or (is_full and bool(self._reserved))

        if self._line.locked() or must_wait():
            callback(Progress("Waiting in the queue"))
        async with self._line:
            while must_wait():
                self._room.clear()
                await self._room.wait()
            self._reserved.append(need)
        try:
            yield
        finally:
            self._reserved.remove(need)
            self._room.set()

    def _tokenize(self, text: str, add_special_tokens: bool) -> list[int]:
        body = {"content": text, "add_special": add_special_tokens}
        return list(self._ask("POST", "/tokenize", body)["tokens"])

    def _single_token(self, text: str) -> int | None:
        return next(iter(self._tokenize(text, add_special_tokens=False)), None)

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        try:
            answer = self._client.request(method, path, json=body).json()
        except (httpx.HTTPError, RuntimeError, ValueError) as error:
            raise self._explain(error) from None
        if "error" in answer:
            raise refusal(answer["error"])
        return answer

    def _explain(self, error: Exception) -> GenerationFailed:
        """A broken connection usually means that the process has ended, which says more."""
        self._watcher.join(EXIT_GRACE_SECONDS)
        return GenerationFailed(
            self._farewell or f"llama.cpp failed: {summarise(error)}. Try again."
        )

    def _watch(self) -> None:
        self.worker.channel.receive()
        fate = self.worker.reap()
        with self._lock:
            self._farewell = UNLOADED if self._closing else obituary(fate)
        if not self._closing:
            log.warning(self._farewell)
        self._client.close()
        self._loop.call_soon_threadsafe(self._ended.set)

    def _run_loop(self) -> None:
        async def until_the_end() -> None:
            await self._ended.wait()
            if replies := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(replies)
            await self._async_client.aclose()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_the_end())
