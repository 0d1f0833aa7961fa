"""OpenAI's routes: chat completions, completions, responses, embeddings and models."""

import base64
from typing import Any, Literal

from fastapi import APIRouter, Request

from ...app import App
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner
from ..embeddings import EmbeddingRequest, embed
from ..request_runner import GenerationBatch, RequestRunner
from .completions import ChatWriter, CompletionWriter, Writer
from .requests import BaseCompletionRequest, ChatRequest, CompletionRequest
from .responses import ResponseWriter
from .responses_request import ResponseRequest
from .translate import chat_batch, completion_batch, response_batch


class Embeddings(EmbeddingRequest):
    """One or more texts to embed, and the encoding of the vectors."""

    encoding_format: Literal["float", "base64"] = "float"


def router(runner: RequestRunner) -> APIRouter:
    routes = APIRouter(tags=["OpenAI"], route_class=ThreadedBodyRoute)

    @routes.post("/v1/completions")
    async def completions(http: Request, caller: CurrentOwner, body: CompletionRequest) -> Any:
        """Continues one or more prompts, without a chat template."""
        batch = await runner.translate(completion_batch, body, caller)
        return await complete(runner, http, batch, body, CompletionWriter)

    # llama.cpp serves these without the prefix too. Its /completions is a route of its own.
    routes.include_router(_routes_with_optional_prefix(runner), prefix="/v1")
    routes.include_router(_routes_with_optional_prefix(runner), include_in_schema=False)
    return routes


def _routes_with_optional_prefix(runner: RequestRunner) -> APIRouter:
    routes = APIRouter(route_class=ThreadedBodyRoute)
    app = runner.app

    @routes.post("/chat/completions")
    async def chat_completions(http: Request, caller: CurrentOwner, body: ChatRequest) -> Any:
        """Replies to a conversation."""
        batch = await runner.translate(chat_batch, body, caller)
        return await complete(runner, http, batch, body, ChatWriter)

    @routes.post("/responses")
    async def responses(http: Request, caller: CurrentOwner, body: ResponseRequest) -> Any:
        """Replies to a conversation in the format of the Responses API. Nothing is stored."""
        batch = await runner.translate(response_batch, body, caller)
        if body.stream:
            return await runner.stream(
                http, batch, lambda stream: ResponseWriter(body, stream).events()
            )
        return await runner.respond(
            http, batch, lambda stream: ResponseWriter(body, stream).response()
        )

    @routes.post("/embeddings")
    async def embeddings(http: Request, caller: CurrentOwner, body: Embeddings) -> Json:
        """Returns an embedding vector for each text."""
        embedded = await embed(http, body, runner)
        vectors = embedded.vectors.tolist()
        if body.encoding_format == "base64":
            vectors = [
                base64.b64encode(v.astype("<f4").tobytes()).decode() for v in embedded.vectors
            ]
        return {
            "object": "list",
            "model": app.embedder.name,
            "data": [
                {"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(vectors)
            ],
            "usage": dict.fromkeys(("prompt_tokens", "total_tokens"), embedded.tokens),
        }

    @routes.get("/models")
    def models(caller: CurrentOwner) -> Json:
        """Lists the models. The loaded one comes first, because many clients take the first."""
        loaded = app.models.status().name
        names = sorted(app.planner.names(), key=lambda name: name != loaded)
        entries = [_model_entry(app, name) for name in names]
        return {"object": "list", "data": entries, "has_more": False}

    @routes.get("/models/{name:path}")
    def model(caller: CurrentOwner, name: str) -> Json:
        """Describes one model."""
        app.planner.source(name)  # raises if there is no such model
        return _model_entry(app, name)

    return routes


async def complete(
    runner: RequestRunner,
    http: Request,
    batch: GenerationBatch,
    body: BaseCompletionRequest,
    writer_class: type[Writer],
) -> Any:
    """Runs a batch, and returns its response, which is streamed if the body asks for that."""
    if body.stream:
        return await runner.stream(http, batch, lambda stream: writer_class(body, stream).chunks())
    finished = await runner.run_to_end(http, batch)
    return writer_class(body, finished).response()


def _model_entry(app: App, name: str) -> Json:
    status = app.models.status()
    entry: Json = {"id": name, "object": "model", "created": 0, "owned_by": "inglenook"}
    if status.info and status.name == name:
        entry["max_model_len"] = status.info.context_length
    # Anthropic's clients use the same route, and read these fields.
    return {**entry, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
