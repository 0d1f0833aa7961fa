"""TextGen's /v1/internal routes: tokens, logits, prompts, and loading models and LoRAs."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import Field

from ...backends.remote.backend import NO_TOKEN_IDS
from ...callbacks import TokenDistribution
from ...chat.prompt.request import TextPromptRequest
from ...client_requests.base import JsonObject, LenientBody
from ...client_requests.sampling import SamplingBody
from ...errors import BadInput, NoModel
from ...generation.models.handle import ModelHandle
from ...generation.models.settings import LoadOverrides
from ...owners import Owner
from ...params import Sampling
from ...types import Json
from ...web.body_validation import ThreadedBodyRoute
from ...web.dependencies import CurrentOwner
from ..openai.requests import ChatRequest
from ..openai.translate import chat_request
from ..request_runner import GenerationBatch, RequestRunner
from ..response_stream import ResponseStream
from .loading import load_overrides
from .roleplay import Roleplay, instruction_template


class TextRequest(LenientBody):
    text: str


class TokensRequest(LenientBody):
    tokens: list[int]


class LogitsRequest(SamplingBody):
    prompt: str
    use_samplers: bool = False
    top_logits: int = Field(default=50, ge=1, le=1000)
    add_bos_token: bool = True


class LoadRequest(LenientBody):
    model_name: str
    args: JsonObject = Field(default_factory=dict)
    instruction_template: str = ""
    instruction_template_str: str = ""


class LoraRequest(LenientBody):
    lora_names: Annotated[list[str], Field(max_length=16)]


def router(runner: RequestRunner) -> APIRouter:
    routes = APIRouter(prefix="/v1/internal", tags=["TextGen"], route_class=ThreadedBodyRoute)
    app = runner.app

    @routes.get("/health")
    async def health() -> Json:
        """Returns "ok", or an error until the model named by `--model` has loaded."""
        status = app.models.status()
        if app.settings.model and not status.has_loaded:
            raise NoModel(str(status.error or f"{app.settings.model} is not loaded yet."))
        return {"status": "ok"}

    @routes.post("/encode")
    async def encode(caller: CurrentOwner, body: TextRequest) -> Json:
        """Returns a text's token ids, including special tokens."""
        tokens = await runner.ask_model(lambda model: token_ids(model, body.text, True))
        return {"tokens": tokens, "length": len(tokens)}

    @routes.post("/decode")
    async def decode(caller: CurrentOwner, body: TokensRequest) -> Json:
        """Returns the text of a list of token ids."""
        return {"text": await runner.ask_model(lambda model: model.backend.decode(body.tokens))}

    @routes.post("/token-count")
    async def token_count(caller: CurrentOwner, body: TextRequest) -> Json:
        """Returns the number of tokens in a text, including special tokens."""
        return {"length": await runner.ask_model(lambda model: model.count_tokens(body.text, True))}

    @routes.post("/logits")
    async def logits(http: Request, caller: CurrentOwner, body: LogitsRequest) -> dict[str, float]:
        """Returns the probabilities of the likeliest next tokens.

        With `use_samplers`, they are the probabilities after the samplers have been applied.
        """
        prompt = TextPromptRequest(body.prompt, body.add_bos_token)
        request = await runner.call(app.request_resolver(caller).generation_request, body, prompt)
        # A remote model's probabilities come only as the next-token chart's do.
        has_token_ids = await runner.ask_model(lambda model: model.info.has_token_ids)
        if not (body.use_samplers or has_token_ids):
            request = replace(request, sampling=Sampling(), grammar=None)
        request = replace(
            request,
            sampling=request.sampling.model_copy(update={"max_new_tokens": 1}),
            top_logprobs=body.top_logits,
            distribution_mode="always" if body.use_samplers or not has_token_ids else None,
        )
        return await runner.respond(http, GenerationBatch([request]), _next_token_probs)

    @routes.post("/chat-prompt")
    async def chat_prompt(caller: CurrentOwner, body: ChatRequest) -> Json:
        """Returns the prompt that a chat completion would use, and generates nothing."""
        return {"prompt": await chat_prompt_text(runner, caller, body)}

    @routes.post("/stop-generation")
    async def stop_generation(caller: CurrentOwner) -> str:
        """Cancels every API request. The page's replies are not affected."""
        runner.stop_all()
        return "OK"

    routes.include_router(_model_routes(runner))
    return routes


async def chat_prompt_text(runner: RequestRunner, caller: Owner, body: ChatRequest) -> str:
    request = await runner.translate(chat_request, body, caller)
    return (await runner.call(runner.app.pipeline.preview, request)).text


def token_ids(model: ModelHandle, text: str, add_special_tokens: bool) -> list[int]:
    if not model.info.has_token_ids:
        raise BadInput(NO_TOKEN_IDS)
    return model.backend.encode(text, add_special_tokens)


async def _next_token_probs(stream: ResponseStream) -> dict[str, float]:
    """Returns probabilities by token text, adding up the tokens that have the same text."""
    pairs: list[tuple[str, float]] = []
    async for _, event in stream.events():
        if isinstance(event, TokenDistribution):
            if event.coverage and event.coverage.not_shown:
                names = ", ".join(event.coverage.not_shown)
                problem = f"This model's server does not tell what these do: {names}."
                raise BadInput(f"{problem} Turn them off.", "use_samplers")
            pairs = [(bar.piece, bar.after) for bar in event.bars]
    if stream.choice.sampled:
        likeliest = stream.choice.sampled[0].probs[1:]  # the first is the chosen token
        pairs = [(token.piece, token.prob) for token in likeliest]
    probs: dict[str, float] = {}
    for piece, prob in sorted(pairs, key=lambda pair: -pair[1]):
        probs[piece] = probs.get(piece, 0) + prob
    return probs


def _model_routes(runner: RequestRunner) -> APIRouter:
    routes = APIRouter(route_class=ThreadedBodyRoute)
    app = runner.app
    needs_switch = [Depends(runner.keys.require_switch)]
    needs_admin = [Depends(runner.keys.require_admin)]

    @routes.get("/model/info")
    def model_info(caller: CurrentOwner) -> Json:
        """Returns the loaded model's name, LoRAs and loader."""
        status = app.models.status()
        return {
            "model_name": status.name or "None",
            "lora_names": status.options.loras if status.options else [],
            "loader": status.info.method if status.info else None,
        }

    @routes.get("/model/list", dependencies=needs_switch)
    def list_models(caller: CurrentOwner) -> Json:
        return {"model_names": app.planner.names()}

    @routes.post("/model/load", dependencies=needs_switch)
    async def load_model(http: Request, caller: CurrentOwner, body: LoadRequest) -> str:
        """Loads a model. Only an admin may give load arguments or a template."""
        changes = load_overrides(body.args)
        names = body.model_dump(include={"instruction_template", "instruction_template_str"})
        template = await runner.translate(instruction_template, Roleplay(**names), caller)
        if template:
            changes["chat_template"] = template.source
        if changes:
            await runner.keys.require_admin(http)
        await runner.load(body.model_name, changes)
        return "OK"

    @routes.post("/model/unload", dependencies=needs_admin)
    def unload_model(caller: CurrentOwner) -> str:
        app.models.unload()
        return "OK"

    @routes.get("/lora/list", dependencies=needs_switch)
    def list_loras(caller: CurrentOwner) -> Json:
        return {"lora_names": list(app.library.adapters())}

    @routes.post("/lora/load", dependencies=needs_admin)
    async def load_loras(caller: CurrentOwner, body: LoraRequest) -> str:
        """Loads the current model again, with these LoRAs."""
        installed = await runner.call(app.library.adapters)
        unknown = set(body.lora_names) - set(installed)
        if unknown:
            raise BadInput(f"There is no LoRA named {min(unknown)!r}.", "lora_names")
        return await _reload_with(runner, {"loras": tuple(body.lora_names)})

    @routes.post("/lora/unload", dependencies=needs_admin)
    async def unload_loras(caller: CurrentOwner) -> str:
        """Loads the current model again, without LoRAs."""
        return await _reload_with(runner, {"loras": ()})

    return routes


async def _reload_with(runner: RequestRunner, changes: LoadOverrides) -> str:
    """Loads the current model again, with these changes to its options."""
    status = runner.app.models.status()
    if not (status.name and status.options):
        raise NoModel("No model is loaded. Load one first.")
    await runner.load(status.name, vars(status.options) | changes)
    return "OK"
