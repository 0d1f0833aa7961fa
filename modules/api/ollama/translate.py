"""Translates Ollama's request bodies into generation requests."""

from dataclasses import replace

from ...chat.prompt.context import PromptContext
from ...chat.prompt.request import (
    ChatPromptRequest,
    InfillPromptRequest,
    PromptOptions,
    PromptRequest,
    TextPromptRequest,
)
from ...chat.prompt.turns import Turn, leading_system_turns
from ...client_requests.history import split_unfinished
from ...client_requests.messages import turns_from
from ...client_requests.resolver import RequestResolver
from ...errors import BadInput
from ...generation.grammar.compiler import compile_grammar
from ...library.images import read_encoded_image
from ...types import ToolUse
from ..request_runner import GenerationBatch
from .requests import ChatRequest, GenerateRequest, OllamaRequest


def ollama_batch(
    body: ChatRequest | GenerateRequest, resolver: RequestResolver, earlier: list[Turn]
) -> GenerationBatch:
    """Translates a body of /api/chat or /api/generate into a single request.

    `earlier` are the turns of its `context`.
    """
    if isinstance(body, ChatRequest):
        prompt = _chat_prompt(body, resolver)
    else:
        prompt = _generate_prompt(body, resolver, earlier)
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


def _generate_prompt(
    body: GenerateRequest, resolver: RequestResolver, earlier: list[Turn]
) -> PromptRequest:
    if not body.is_conversation and (body.images or body.context):
        field = "images" if body.images else "context"
        raise BadInput(f"{field} needs the chat template, so leave out raw and suffix.", field)
    if body.suffix:
        return InfillPromptRequest(body.prompt, body.suffix)
    if body.raw:
        return TextPromptRequest(body.prompt)
    turns = body.turns(earlier)
    turns[-1] = replace(turns[-1], images=tuple(map(read_encoded_image, body.images)))
    request = ChatPromptRequest(turns, options=_prompt_options(body))
    if earlier:
        # A client cannot shorten a context, so the oldest turns after its system prompt make room.
        start = leading_system_turns(turns)
        request = replace(
            request,
            turns=turns[start:],
            context=PromptContext(system_prompt=turns[0].text if start else ""),
            reply_tokens=resolver.sampling_values(body.options)["max_new_tokens"],
        )
    return resolver.chat_prompt(request)


def _prompt_options(body: OllamaRequest) -> PromptOptions:
    return PromptOptions(
        variables={"reasoning_effort": body.think} if isinstance(body.think, str) else {},
        thinking=bool(body.think) and body.format == "",
    )
