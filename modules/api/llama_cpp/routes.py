"""llama.cpp's routes: completion, infill, tokens, and the server's state."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request

from ... import __version__
from ...errors import NoModel
from ...generation.models.handle import ModelHandle
from ...params import Sampling
from ...types import Json, ModelInfo
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner
from ..openai import requests as openai_requests
from ..openai import translate as openai_translate
from ..openai.routes import complete
from ..request_runner import GenerationBatch, RequestRunner
from ..textgen.internal import chat_prompt_text, token_ids
from .completions import DualWriter, NativeWriter
from .requests import (
    CompletionRequest,
    DetokenizeRequest,
    InfillRequest,
    NativeRequest,
    TokenizeRequest,
)
from .translate import completion_batch, infill_batch


def router(runner: RequestRunner) -> APIRouter:
    routes = APIRouter(tags=["llama.cpp"], route_class=ThreadedBodyRoute)
    app = runner.app

    @routes.post("/completion")
    async def completion(http: Request, caller: CurrentOwner, body: CompletionRequest) -> Any:
        """Continues one or more prompts, without a chat template."""
        batch = await runner.translate(completion_batch, body, caller)
        return await _reply(runner, http, batch, body)

    @routes.post("/completions")
    async def completions(
        http: Request, caller: CurrentOwner, body: openai_requests.CompletionRequest
    ) -> Any:
        """Does what /v1/completions does, and adds llama.cpp's `content` and `stop`."""
        batch = await runner.translate(openai_translate.completion_batch, body, caller)
        return await complete(runner, http, batch, body, DualWriter)

    @routes.post("/infill")
    async def infill(http: Request, caller: CurrentOwner, body: InfillRequest) -> Any:
        """Writes the text between a prefix and a suffix."""
        batch = await runner.translate(infill_batch, body, caller)
        return await _reply(runner, http, batch, body)

    @routes.post("/tokenize")
    async def tokenize(caller: CurrentOwner, body: TokenizeRequest) -> Json:
        """Returns a text's token ids."""
        return {"tokens": await runner.ask_model(partial(_tokens, body))}

    @routes.post("/detokenize")
    async def detokenize(caller: CurrentOwner, body: DetokenizeRequest) -> Json:
        """Returns the text of a list of token ids."""
        return {"content": await runner.ask_model(lambda model: model.backend.decode(body.tokens))}

    @routes.post("/apply-template")
    async def apply_template(caller: CurrentOwner, body: openai_requests.ChatRequest) -> Json:
        """Returns the prompt that a chat completion would use, and generates nothing."""
        return {"prompt": await chat_prompt_text(runner, caller, body)}

    @routes.get("/health")
    @routes.get("/v1/health", include_in_schema=False)
    async def health(caller: CurrentOwner) -> Json:
        """Returns "ok" once there is a model to answer requests."""
        status = app.models.status()
        if not status.name:
            raise NoModel("Loading the model." if status.loading else "No model is loaded.")
        return {"status": "ok"}

    @routes.get("/props")
    async def props(caller: CurrentOwner) -> Json:
        """Describes the loaded model and the default settings."""
        status = app.models.status()
        name, info = status.name, status.info
        if not (name and info):
            name, info = await runner.ask_model(lambda model: (model.name, model.info))
        return _props(runner, name, info)

    return routes


async def _reply(
    runner: RequestRunner, http: Request, batch: GenerationBatch, body: NativeRequest
) -> Any:
    if body.stream:
        return await runner.stream(http, batch, lambda stream: NativeWriter(body, stream).chunks())
    return await runner.respond(http, batch, lambda stream: NativeWriter(body, stream).response())


def _tokens(body: TokenizeRequest, model: ModelHandle) -> list[int] | list[Json]:
    tokens = token_ids(model, body.content, body.add_special)
    if not body.with_pieces:
        return tokens
    # Each is decoded after another token, because a leading space may be dropped otherwise.
    anchor = token_ids(model, "a", add_special_tokens=False)
    anchor_text = model.backend.decode(anchor)
    pieces = {
        token: model.backend.decode([*anchor, token]).removeprefix(anchor_text)
        for token in set(tokens)
    }
    return [{"id": token, "piece": pieces[token]} for token in tokens]


def _props(runner: RequestRunner, name: str, info: ModelInfo) -> Json:
    settings = runner.app.settings
    defaults = Sampling().model_dump(exclude={"max_new_tokens"}) | dict(settings.api_sampling)
    defaults["n_predict"] = defaults.pop("max_new_tokens", -1)
    return {
        "default_generation_settings": {"n_ctx": info.context_length, "params": defaults},
        "total_slots": settings.load.parallel,
        "model_alias": name,
        # Clients show this as the name. The real path is not theirs to know.
        "model_path": name,
        "chat_template": "" if info.applies_chat_template else info.chat_template or "",
        "bos_token": info.special_tokens.get("bos_token", ""),
        "eos_token": info.special_tokens.get("eos_token", ""),
        "modalities": {"vision": info.supports_vision, "audio": False},
        "build_info": f"Inglenook {__version__}",
    }
