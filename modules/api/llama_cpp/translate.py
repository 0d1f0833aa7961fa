"""Translates llama.cpp's request bodies into generation requests."""

from dataclasses import replace

from ...chat.prompt.request import InfillPromptRequest, PromptRequest
from ...client_requests.resolver import RequestResolver
from ..openai.translate import raw_prompt, with_choices
from ..request_runner import GenerationBatch
from .requests import CompletionRequest, InfillRequest, NativeRequest


def completion_batch(body: CompletionRequest, resolver: RequestResolver) -> GenerationBatch:
    """Translates a /completion body into `n_cmpl` requests for each prompt."""
    return _batch(body, [raw_prompt(prompt) for prompt in body.prompt], resolver)


def infill_batch(body: InfillRequest, resolver: RequestResolver) -> GenerationBatch:
    """Translates an /infill body into `n_cmpl` requests."""
    prompt = InfillPromptRequest(
        body.input_prefix + body.prompt,
        body.input_suffix,
        files=[(file.filename, file.text) for file in body.input_extra],
        reply_tokens=resolver.sampling_values(body)["max_new_tokens"],
    )
    return _batch(body, [prompt], resolver)


def _batch(
    body: NativeRequest, prompts: list[PromptRequest], resolver: RequestResolver
) -> GenerationBatch:
    requests = [resolver.generation_request(body, prompt, body.stop) for prompt in prompts]
    if body.n_probs:
        requests = [replace(request, top_logprobs=body.n_probs) for request in requests]
    return with_choices(body, requests)
