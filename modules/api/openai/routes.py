"""/v1/chat/completions, /v1/completions and /v1/models."""

import asyncio
import math
import threading
from functools import partial

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import APIRouter, Response
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse

from ...app import App
from ...chat.prompts import Conversation
from ...chat.turns import Turn
from ...generation.generate import PromptBuilder, Request, generate, raw_prompt
from ...generation.grammars import compile_grammar
from ...owners import Owner
from ...store.records import ChatSettings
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
        build_prompt: PromptBuilder,
        writer_type: type[CompletionWriter],
    ) -> Response:
        sampling = body.sampling(partial(app.preset, caller))
        grammar = await run_sync(compile_grammar, *body.output())
        request = Request(
            build_prompt, sampling, body.stop, body.ignore_eos, caller, grammar=grammar
        )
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
        staging = app.staging(caller)
        scene = staging.scene(staging.character(body.character), ChatSettings())
        if scene.greetings and turns[0].role == "user":
            turns.insert(0, Turn("assistant", scene.greetings[0]))
        build_prompt = staging.whole(
            Conversation(turns, scene), ChatSettings(output_kind=body.output()[0])
        )
        return await answer(http, caller, body, build_prompt, ChatWriter)

    @routes.post("/completions")
    async def completions(http: HttpRequest, caller: Caller, body: CompletionRequest) -> Response:
        return await answer(http, caller, body, raw_prompt(body.prompt), CompletionWriter)

    @routes.get("/models")
    def models(caller: Caller) -> Json:
        """The loaded model comes first, because many clients take the first."""
        loaded = app.models.status().name
        folders = app.planner.names()
        entries = [
            {"id": name, "object": "model", "created": 0, "owned_by": "local"}
            for name in sorted(folders, key=lambda name: name != loaded)
        ]
        return {"object": "list", "data": entries}

    return routes
