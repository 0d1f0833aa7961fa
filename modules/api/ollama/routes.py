"""Ollama's routes, and the writer of their responses."""

import time
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from pydantic import AliasChoices, Field

from ...callbacks import Token, ToolCall
from ...chat.prompt.turns import Turn
from ...client_requests.base import LenientBody
from ...errors import InglenookError
from ...owners import Owner
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner
from ...web.sse import JsonLines
from .. import embeddings
from ..embeddings import EmbeddingRequest
from ..openai.completions import token_logprobs
from ..request_runner import RequestRunner
from ..response_stream import ResponseStream
from .context import read_context, write_context
from .models import list_entry, model_details
from .requests import ChatRequest, GenerateRequest, OllamaRequest
from .translate import ollama_batch

# The release of Ollama whose API this follows. Clients choose their features by it.
VERSION = "0.12.11"


class ShowRequest(LenientBody):
    model: str = Field(validation_alias=AliasChoices("model", "name"))
    verbose: bool = False


class EmbedRequest(EmbeddingRequest):
    # Accepted but ignored, because texts are never truncated.
    truncate: bool = True
    keep_alive: float | str = ""


class OlderEmbedRequest(LenientBody):
    model: str = ""
    prompt: str


def error_body(error: InglenookError) -> Json:
    """Returns an error in Ollama's format."""
    return {"error": str(error)}


class Writer:
    """Writes the response of /api/chat or /api/generate, with its timings in nanoseconds."""

    def __init__(self, body: OllamaRequest, turns: Sequence[Turn] = ()) -> None:
        """With `turns`, the response has a `context`, which holds them and the reply."""
        self._body = body
        self._turns = turns
        self._requested_at = time.perf_counter_ns()

    def header(self, model: str | None) -> Json:
        return {"model": model, "created_at": datetime.now(UTC).isoformat(), "done": False}

    async def lines(self, stream: ResponseStream) -> AsyncIterator[Json]:
        """Yields the lines of a streaming response. An error becomes the last line."""
        try:
            async for line in self._lines(stream):
                yield line
        except InglenookError as error:
            yield error_body(error)

    async def response(self, stream: ResponseStream) -> Json:
        """Reads the reply to its end, and returns the complete response."""
        lines = [line async for line in self._lines(stream)]
        choice = stream.choice
        calls = [_call_json(call) for call in choice.calls]
        response = lines[-1] | self._body.response_fields(choice.text, choice.reasoning, calls)
        if choice.sampled:
            response["logprobs"] = token_logprobs(choice.sampled)
        return response

    async def _lines(self, stream: ResponseStream) -> AsyncIterator[Json]:
        started_at = time.perf_counter_ns()
        first_token_at = 0
        async for _, event in stream.events():
            if isinstance(event, Token):
                first_token_at = first_token_at or time.perf_counter_ns()
                logprobs = {"logprobs": token_logprobs([event.sampled])} if event.sampled else {}
                if event.text or event.reasoning or logprobs:
                    fields = self._body.response_fields(event.text, event.reasoning)
                    yield self.header(stream.model) | fields | logprobs
            elif isinstance(event, ToolCall):
                fields = self._body.response_fields("", calls=[_call_json(event)])
                yield self.header(stream.model) | fields
        now = time.perf_counter_ns()
        done = stream.choice.done
        reply = Turn("assistant", stream.choice.text)
        yield {
            **self.header(stream.model),
            **self._body.response_fields(""),
            **({"context": write_context([*self._turns, reply])} if self._turns else {}),
            "done": True,
            "done_reason": "length" if done.reason == "length" else "stop",
            "total_duration": now - self._requested_at,
            "load_duration": started_at - self._requested_at,
            "prompt_eval_count": done.usage.prompt_tokens,
            "prompt_eval_duration": (first_token_at or now) - started_at,
            "eval_count": done.usage.completion_tokens,
            "eval_duration": now - (first_token_at or started_at),
        }


def _call_json(call: ToolCall) -> Json:
    return {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}


def router(runner: RequestRunner) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["Ollama"], route_class=ThreadedBodyRoute)
    app = runner.app

    @routes.post("/chat")
    async def chat(http: Request, caller: CurrentOwner, body: ChatRequest) -> Any:
        """Replies to a conversation. Without messages, it only loads or unloads the model."""
        return await _reply(runner, http, caller, body)

    @routes.post("/generate")
    async def generate(http: Request, caller: CurrentOwner, body: GenerateRequest) -> Any:
        """Replies to a prompt. Without one, it only loads or unloads the model."""
        return await _reply(runner, http, caller, body)

    @routes.post("/embed")
    async def embed(http: Request, caller: CurrentOwner, body: EmbedRequest) -> Json:
        """Returns an embedding vector for each text."""
        embedded = await embeddings.embed(http, body, runner)
        return {
            "model": app.embedder.name,
            "embeddings": embedded.vectors.tolist(),
            "prompt_eval_count": embedded.tokens,
        }

    @routes.post("/embeddings")
    async def embed_one(http: Request, caller: CurrentOwner, body: OlderEmbedRequest) -> Json:
        """Returns the embedding vector of one text. This is Ollama's older route."""
        embedded = await embeddings.embed(http, EmbedRequest(input=[body.prompt]), runner)
        return {"embedding": embedded.vectors[0].tolist()}

    @routes.get("/tags")
    def tags(caller: CurrentOwner) -> Json:
        """Lists the installed models."""
        return {"models": [list_entry(app, name) for name in app.planner.names()]}

    @routes.get("/ps")
    def running(caller: CurrentOwner) -> Json:
        """Lists the loaded model, if there is one."""
        status = app.models.status()
        if not (status.alive and status.name and status.info):
            return {"models": []}
        return {
            "models": [
                list_entry(app, status.name) | {"context_length": status.info.context_length}
            ]
        }

    @routes.post("/show")
    async def show(caller: CurrentOwner, body: ShowRequest) -> Json:
        """Describes a model. As in a chat, an unknown name stands for the loaded model."""
        name = await runner.installed_name(body.model) or app.models.status().name or body.model
        return await runner.call(model_details, app, name)

    @routes.get("/version")
    def version(caller: CurrentOwner) -> Json:
        """Returns the release of Ollama whose API this server follows."""
        return {"version": VERSION}

    return routes


async def _reply(
    runner: RequestRunner, http: Request, caller: Owner, body: ChatRequest | GenerateRequest
) -> Any:
    if body.is_empty:
        return await _load_or_unload(runner, http, body)
    earlier: list[Turn] = []
    writer = Writer(body)
    if isinstance(body, GenerateRequest) and body.is_conversation:
        earlier = await _earlier_turns(runner, body.context)
        writer = Writer(body, body.turns(earlier))
    batch = await runner.translate(partial(ollama_batch, earlier=earlier), body, caller)
    if body.stream:
        return await runner.stream(http, batch, writer.lines, JsonLines)
    return await runner.respond(http, batch, writer.response)


async def _earlier_turns(runner: RequestRunner, context: list[int]) -> list[Turn]:
    """Returns the turns of a `context`. One from Ollama itself is token ids, and becomes text."""
    turns = await runner.call(read_context, context)
    if turns is None:
        return [Turn("user", await runner.ask_model(lambda model: model.backend.decode(context)))]
    return turns


async def _load_or_unload(runner: RequestRunner, http: Request, body: OllamaRequest) -> Json:
    """Handles an empty request: unloads the model if `keep_alive` is 0, and otherwise loads it."""
    models = runner.app.models
    unloads = str(body.keep_alive).rstrip("smh") in ("0", "0.0")
    if unloads:
        await runner.keys.require_admin(http)
        model = models.status().name
        if not body.model or await runner.installed_name(body.model) == model:
            await runner.call(models.unload)
    else:
        async with runner.with_model(http, body.model):
            model = await runner.ask_model(lambda handle: handle.name)
    ending = {"done": True, "done_reason": "unload" if unloads else "load"}
    return Writer(body).header(model) | body.response_fields("") | ending
