"""/v1/chat/completions, /v1/completions and /v1/models."""

import asyncio
import math
import threading
from collections.abc import Callable

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import APIRouter, Response
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse

from ...app import App
from ...backends.base import Backend
from ...chat.prompts import Conversation
from ...chat.templates import Turn
from ...generation.generate import Prompt, Request, generate, raw_prompt
from ...owners import Owner
from ...web.events import EventStream
from ...web.server import Caller
from .requests import ChatRequest, CompletionRequest, GenerationRequest
from .responses import ChatWriter, CompletionWriter, Json


def router(app: App) -> APIRouter:
    routes = APIRouter(prefix="/v1")
    # Requests that wait for a model must not use up the threads of the other routes.
    own_threads = CapacityLimiter(math.inf)

    async def answer(
        http: HttpRequest,
        caller: Owner,
        body: GenerationRequest,
        build_prompt: Callable[[Backend], Prompt],
        writer_type: type[CompletionWriter],
    ) -> Response:
        sampling = body.sampling(app.presets(caller))
        request = Request(build_prompt, sampling, body.stop, body.ignore_eos, caller)
        # With the body read, the next thing that the connection can say is that it has closed.
        disconnect, gone = asyncio.ensure_future(http.receive()), threading.Event()
        disconnect.add_done_callback(lambda _: gone.set())
        try:
            generation = await run_sync(generate, app.models, request, gone, limiter=own_threads)
            writer, stream = writer_type(generation), generation.stream
            if body.stream:
                return EventStream(writer.chunks(body.stream_options.include_usage), stream.cancel)
            disconnect.add_done_callback(lambda _: stream.cancel())
            return JSONResponse(await writer.whole())
        finally:
            disconnect.cancel()

    @routes.post("/chat/completions")
    async def chat_completions(http: HttpRequest, caller: Caller, body: ChatRequest) -> Response:
        turns = [message.turn() for message in body.messages]
        character = app.characters(caller).load(body.character) if body.character else None
        if character and character.greeting and turns[0].role == "user":
            turns.insert(0, Turn("assistant", character.greeting))
        conversation = Conversation(turns, character)
        return await answer(http, caller, body, conversation.whole_prompt, ChatWriter)

    @routes.post("/completions")
    async def completions(http: HttpRequest, caller: Caller, body: CompletionRequest) -> Response:
        return await answer(http, caller, body, raw_prompt(body.prompt), CompletionWriter)

    @routes.get("/models")
    def models(caller: Caller) -> Json:
        """The loaded model comes first, because many clients take the first."""
        loaded = app.models.status().name
        folders = app.library.installed()
        entries = [
            {"id": name, "object": "model", "created": 0, "owned_by": "local"}
            for name in sorted(folders, key=lambda name: name != loaded)
        ]
        return {"object": "list", "data": entries}

    return routes
