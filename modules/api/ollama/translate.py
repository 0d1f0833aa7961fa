"""Translates Ollama's request bodies into generation requests."""

from dataclasses import replace

from ...chat.prompt.request import (
    ChatPromptRequest,
    PromptOptions,
    PromptRequest,
    TextPromptRequest,
)
from ...chat.prompt.turns import Turn
from ...client_requests.history import split_unfinished
from ...client_requests.messages import turns_from
from ...client_requests.resolver import RequestResolver
from ...errors import BadInput
from ...generation.grammar.compiler import compile_grammar
from ...library.images import read_encoded_image
from ...types import ToolUse
from ..request_runner import GenerationBatch
from .requests import ChatRequest, GenerateRequest, OllamaRequest


def ollama_batch(body: ChatRequest | GenerateRequest, resolver: RequestResolver) -> GenerationBatch:
    """Translates a body of /api/chat or /api/generate into a single request."""
    if isinstance(body, ChatRequest):
        prompt = _chat_prompt(body, resolver)
    else:
        prompt = _generate_prompt(body, resolver)
    request = resolver.generation_request(body.options, prompt, body.options.stop)
    request = replace(
        request,
        grammar=compile_grammar(*body.output_constraint(), "format") or request.grammar,
        top_logprobs=body.top_logprobs if body.logprobs else None,
    )
    return GenerationBatch([request], body.model, body.options.max_tokens_second)


def _chat_prompt(body: ChatRequest, resolver: RequestResolver) -> PromptRequest:
    turns, unfinished = split_unfinished(turns_from(body.messages), continues=True)
    tools = ToolUse(tuple(offered.function.tool for offered in body.tools))
    return resolver.chat_prompt(
        ChatPromptRequest(
            turns, unfinished=unfinished, tool_use=tools, options=_prompt_options(body)
        )
    )


def _generate_prompt(body: GenerateRequest, resolver: RequestResolver) -> PromptRequest:
    if body.suffix:
        raise BadInput("suffix is not supported. Write the model's own infill prompt.", "suffix")
    if body.context:
        raise BadInput("context is not supported. Use /api/chat for a conversation.", "context")
    if body.raw and body.images:
        raise BadInput("images need a template, so raw must be false.", "images")
    if body.raw:
        return TextPromptRequest(body.prompt)
    question = Turn("user", body.prompt, images=tuple(map(read_encoded_image, body.images)))
    turns = [Turn("system", body.system), question] if body.system else [question]
    return resolver.chat_prompt(ChatPromptRequest(turns, options=_prompt_options(body)))


def _prompt_options(body: OllamaRequest) -> PromptOptions:
    return PromptOptions(
        variables={"reasoning_effort": body.think} if isinstance(body.think, str) else {},
        thinking=bool(body.think) and body.format == "",
    )
