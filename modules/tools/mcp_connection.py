"""The connection to one MCP server, through the official SDK."""

import asyncio
import contextlib
import json
import sys
import threading
from concurrent.futures import Future
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from ..errors import RemoteFailed, summarise
from ..types import Tool
from .mcp_config import McpServer

# A command such as npx may first have to fetch the server.
START_SECONDS = 90
LISTING_SECONDS = 20
CLOSE_SECONDS = 3


class McpConnection:
    """Connects to a server on an event loop of its own. Any thread may call it."""

    def __init__(self, name: str, server: McpServer) -> None:
        self.server = server
        self._name = name
        self._client: Future[Client] = Future()
        self._loop = asyncio.new_event_loop()
        self._connection_task = self._loop.create_task(self._stay_connected())
        self._is_broken = False
        self._is_refused = False
        self._thread = threading.Thread(target=self._run, name="mcp", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive() and not self._is_broken

    def tools(self) -> list[Tool]:
        """Returns the server's tools. If that fails, the connection is closed."""
        try:
            client = self._client.result(START_SECONDS)
            listing = asyncio.run_coroutine_threadsafe(_list_tools(client), self._loop)
            return listing.result(LISTING_SECONDS)
        except Exception as error:
            self.close()
            problem = self._refusal() or f"does not answer: {_cause(error)}"
            raise RemoteFailed(f"The MCP server {self._name} {problem}.") from None

    def call(self, name: str, arguments: dict[str, Any]) -> Future[str]:
        return asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop)

    def close(self) -> None:
        self._is_broken = True
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._connection_task.cancel)
        self._thread.join(CLOSE_SECONDS)

    async def _call(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            result = await self._client.result().call_tool(name, arguments)
        except Exception as error:
            self._is_broken = True  # the next reply starts it afresh
            refusal = self._refusal()
            raise RuntimeError(f"The server {refusal}." if refusal else _cause(error)) from None
        blocks = (getattr(block, "resource", block) for block in result.content)
        text = "\n".join(
            getattr(block, "text", None) or "(Something that is not text.)" for block in blocks
        )
        if result.is_error:
            raise RuntimeError(text)
        return text or json.dumps(result.structured_content)

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the HTTP status."""
        if response.request.method == "POST":
            self._is_refused = response.status_code in (401, 403)

    def _refusal(self) -> str | None:
        if not self._is_refused:
            return None
        if self.server.headers:
            return "refused the token. Add it again with the right one"
        return "needs a token. Add it again with one"

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._connection_task]))

    async def _stay_connected(self) -> None:
        """Connects, and waits until cancelled. The SDK needs one task to both open and close."""
        try:
            async with contextlib.AsyncExitStack() as stack:
                if self.server.url:
                    http = httpx2.AsyncClient(
                        headers=self.server.headers,
                        timeout=None,
                        event_hooks={"response": [self._note_refusal]},
                    )
                    transport = streamable_http_client(
                        self.server.url, http_client=await stack.enter_async_context(http)
                    )
                else:
                    start = self.server.model_dump(include={"command", "args", "env"})
                    transport = stdio_client(
                        StdioServerParameters(**start), sys.__stderr__ or sys.stderr
                    )
                self._client.set_result(
                    await stack.enter_async_context(Client(transport, cache=None))
                )
                await asyncio.Event().wait()
        except (Exception, asyncio.CancelledError) as error:
            if not self._client.done():
                self._client.set_exception(RuntimeError(_cause(error)))


async def _list_tools(client: Client) -> list[Tool]:
    tools: list[Tool] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += [
            Tool(tool.name, tool.description or "", {"properties": {}, **tool.input_schema})
            for tool in page.tools
        ]
        cursor = page.next_cursor
        if not cursor:
            return tools


def _cause(error: BaseException) -> str:
    """Returns a short reason for an error, which the SDK may have wrapped in exception groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, FileNotFoundError):
        return "its command was not found"
    return "it took too long" if isinstance(error, TimeoutError) else summarise(error)
