"""TextGen's API of 2023: the routes under /api/v1, and its two WebSocket streams."""

import asyncio
import contextlib
import itertools
import json
from typing import Any, Literal

from fastapi import APIRouter, Request, WebSocket, WebSocketDisconnect
from pydantic import Field, ValidationError

from ...callbacks import Token
from ...client_requests.base import JsonObject, LenientBody
from ...errors import BadInput, BrokenModel, InglenookError
from ...owners import Owner
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute, check_separators
from ...web.dependencies import CurrentOwner
from ...web.errors import to_user_error
from ..request_runner import RequestRunner
from ..response_stream import ResponseStream
from .legacy_requests import ChatRequest, GenerateRequest
from .legacy_translate import legacy_batch
from .loading import load_overrides

# How many requests may wait on one WebSocket while another is being answered.
MAX_QUEUED_REQUESTS = 8


class TokenCountRequest(LenientBody):
    prompt: str


class ModelRequest(LenientBody):
    action: Literal["", "load", "unload", "info", "list"] = ""
    model_name: str = ""
    args: JsonObject = Field(default_factory=dict)


def error_body(error: InglenookError) -> Json:
    """Returns an error in this API's format."""
    return {"error": {"message": str(error)}}


def router(runner: RequestRunner) -> APIRouter:
    routes = APIRouter(prefix="/api/v1", tags=["TextGen of 2023"], route_class=ThreadedBodyRoute)
    app = runner.app

    @routes.post("/generate")
    async def generate(http: Request, caller: CurrentOwner, body: GenerateRequest) -> Json:
        """Continues a prompt, without a chat template."""
        return await _reply(runner, http, caller, body)

    @routes.post("/chat")
    async def chat(http: Request, caller: CurrentOwner, body: ChatRequest) -> Json:
        """Replies to a chat, and returns its history with the reply added."""
        return await _reply(runner, http, caller, body)

    @routes.post("/token-count")
    async def token_count(caller: CurrentOwner, body: TokenCountRequest) -> Json:
        count = await runner.ask_model(lambda model: model.count_tokens(body.prompt, True))
        return {"results": [{"tokens": count}]}

    @routes.post("/stop-stream")
    async def stop_stream(caller: CurrentOwner) -> Json:
        """Cancels every API request. The page's replies are not affected."""
        runner.stop_all()
        return {"results": "success"}

    @routes.get("/model")
    def model_name(caller: CurrentOwner) -> Json:
        return {"result": app.models.status().name or "None"}

    @routes.post("/model")
    async def model(http: Request, caller: CurrentOwner, body: ModelRequest) -> Json:
        """Loads, unloads, lists or describes models, as `action` says."""
        if not body.action:
            return model_name(caller)
        if body.action != "info":
            await runner.keys.require_switch(http)
        if body.action == "list":
            return {"result": await runner.call(app.planner.names)}
        if body.action == "unload":
            await runner.keys.require_admin(http)
            await runner.call(app.models.unload)
        elif body.action == "load":
            changes = load_overrides(body.args)
            if changes:
                await runner.keys.require_admin(http)
            try:
                await runner.load(body.model_name, changes)
            except BrokenModel as error:
                return error_body(error)  # with status 200, as those clients expect
        return {"result": _model_info(runner)}

    routes.include_router(_socket_routes(runner))
    return routes


async def _reply(
    runner: RequestRunner, http: Request, caller: Owner, body: GenerateRequest | ChatRequest
) -> Json:
    legacy = await runner.translate(legacy_batch, body, caller)
    stream = await runner.run_to_end(http, legacy.batch)
    text = stream.choice.text
    return {"results": [legacy.result(text, text)]}


def _model_info(runner: RequestRunner) -> Json:
    status = runner.app.models.status()
    context = status.info.context_length if status.info else None
    reported = ("load_in_8bit", "load_in_4bit", "threads")
    options = {name: getattr(status.options, name, None) for name in reported}
    return {
        "model_name": status.name or "None",
        "lora_names": status.options.loras if status.options else [],
        "shared.settings": {"truncation_length": context},
        "shared.args": {"n_ctx": context, **options},
    }


def _socket_routes(runner: RequestRunner) -> APIRouter:
    routes = APIRouter()

    @routes.websocket("/stream")
    async def stream(socket: WebSocket, caller: CurrentOwner) -> None:
        await _serve_socket(runner, socket, caller, GenerateRequest)

    @routes.websocket("/chat-stream")
    async def chat_stream(socket: WebSocket, caller: CurrentOwner) -> None:
        await _serve_socket(runner, socket, caller, ChatRequest)

    return routes


async def _serve_socket(
    runner: RequestRunner,
    socket: WebSocket,
    caller: Owner,
    body_class: type[GenerateRequest | ChatRequest],
) -> None:
    """Answers a WebSocket's requests in order.

    It keeps reading while it answers, because only a read reveals a disconnect.
    """
    inbox: asyncio.Queue[str | bytes] = asyncio.Queue(MAX_QUEUED_REQUESTS)

    async def answer_requests() -> None:
        with contextlib.suppress(WebSocketDisconnect):
            while True:
                await _stream_reply(runner, socket, caller, body_class, await inbox.get())

    await socket.accept()
    async with asyncio.TaskGroup() as tasks:
        worker = tasks.create_task(answer_requests())
        while (message := await socket.receive())["type"] == "websocket.receive":
            if inbox.full():
                await socket.close(1008, "Too many requests at once.")
                break
            inbox.put_nowait(message.get("text") or message.get("bytes") or "")
        worker.cancel()


def _parse_json(raw_body: str | bytes) -> Any:
    check_separators(raw_body.encode() if isinstance(raw_body, str) else raw_body)
    # pydantic's own parser would refuse half an emoji.
    try:
        return json.loads(raw_body)
    except (ValueError, RecursionError):
        raise BadInput("The body must be a JSON object.") from None


async def _stream_reply(
    runner: RequestRunner,
    socket: WebSocket,
    caller: Owner,
    body_class: type[GenerateRequest | ChatRequest],
    raw_body: str | bytes,
) -> None:
    """Sends one reply as `text_stream` events, then any error, and then `stream_end`."""
    message_numbers = itertools.count()

    async def send(event: str, fields: Json) -> None:
        await socket.send_json({"event": event, "message_num": next(message_numbers), **fields})

    try:
        body = await runner.call(lambda: body_class.model_validate(_parse_json(raw_body)))
        legacy = await runner.translate(legacy_batch, body, caller)
        stream = ResponseStream(legacy.batch.tokens_per_second)
        await runner.start(socket, legacy.batch, stream)
        try:
            async for _, event in stream.events():
                if isinstance(event, Token) and event.text:
                    await send("text_stream", legacy.result(stream.choice.text, event.text))
        finally:
            runner.end(stream)
    except (InglenookError, ValidationError) as error:
        await send("error", error_body(to_user_error(error)))
    await send("stream_end", {})
