"""Translates OpenAI's request bodies into generation requests."""

from dataclasses import replace

from ...chat.pipeline import GenerationRequest
from ...chat.prompt.chat_template import ChatTemplate
from ...chat.prompt.context import PromptContext
from ...chat.prompt.request import (
    ChatPromptRequest,
    InfillPromptRequest,
    PromptOptions,
    PromptRequest,
    TextPromptRequest,
    TokenPromptRequest,
)
from ...chat.prompt.turns import Turn
from ...client_requests.history import split_unfinished
from ...client_requests.messages import turns_from
from ...client_requests.resolver import RequestResolver
from ...errors import BadInput
from ...params import PARAMS, RANDOM_SEED
from ...types import Json
from ..request_runner import GenerationBatch
from ..textgen.roleplay import instruction_template, roleplay_context
from .requests import MAX_CHOICES, BaseCompletionRequest, ChatRequest, CompletionRequest
from .responses_request import ResponseRequest


def completion_batch(body: CompletionRequest, resolver: RequestResolver) -> GenerationBatch:
    """Translates a /v1/completions body into `n` requests for each prompt."""
    if body.suffix and body.echo:
        raise BadInput("Give suffix or echo, and not both.", "suffix")
    if body.max_tokens == 0 and not body.echo:
        raise BadInput("max_tokens must be at least 1, unless echo is true.", "max_tokens")
    prompt_logprobs = body.echo and body.logprobs is not None
    requests = []
    for text_or_ids in body.prompt:
        if not body.suffix:
            prompt = raw_prompt(text_or_ids, body.add_bos_token)
        elif isinstance(text_or_ids, str):
            prompt = InfillPromptRequest(text_or_ids, body.suffix)
        else:
            raise BadInput("With a suffix, prompt must be text and not token ids.", "prompt")
        request = resolver.generation_request(body, prompt, body.stop)
        requests.append(
            replace(request, top_logprobs=body.logprobs, prompt_logprobs=prompt_logprobs)
        )
    return with_choices(body, requests)


def raw_prompt(text_or_ids: str | list[int], add_special_tokens: bool = True) -> PromptRequest:
    if isinstance(text_or_ids, str):
        return TextPromptRequest(text_or_ids, add_special_tokens)
    return TokenPromptRequest(text_or_ids)


def chat_batch(body: ChatRequest, resolver: RequestResolver) -> GenerationBatch:
    """Translates a /v1/chat/completions body into `n` requests."""
    return with_choices(body, [chat_request(body, resolver)])


def chat_request(body: ChatRequest, resolver: RequestResolver) -> GenerationRequest:
    """Translates a /v1/chat/completions body into a single request, ignoring `n`."""
    context = roleplay_context(body, resolver)
    turns = turns_from(body.messages)
    if context.greetings and turns[0].role == "user":
        turns.insert(0, Turn("assistant", context.greetings[0]))
    continues = body.continue_ or body.continue_final_message
    if not (body.add_generation_prompt or continues):
        problem = "add_generation_prompt can only be false with continue_final_message."
        raise BadInput(problem, "add_generation_prompt")
    turns, unfinished = split_unfinished(turns, continues)
    tools = body.offered_tools()
    options = _prompt_options(body, context, resolver)
    prompt = resolver.chat_prompt(ChatPromptRequest(turns, context, unfinished, tools, options))
    request = resolver.generation_request(body, prompt, body.stop)
    if body.logprobs or body.top_logprobs:
        return replace(request, top_logprobs=body.top_logprobs)
    return request


def response_batch(body: ResponseRequest, resolver: RequestResolver) -> GenerationBatch:
    """Translates a /v1/responses body into a single request."""
    if body.previous_response_id or body.conversation:
        field = "previous_response_id" if body.previous_response_id else "conversation"
        raise BadInput(f"No responses are stored, so {field} cannot work. Send all input.", field)
    turns = body.turns()
    tools = body.offered_tools()
    effort = body.reasoning.effort
    options = PromptOptions(
        variables=_effort_variable(effort), thinking=effort != "none" and not body.grammar
    )
    prompt = resolver.chat_prompt(ChatPromptRequest(turns, tool_use=tools, options=options))
    request = resolver.generation_request(body, prompt)
    return GenerationBatch([request], body.model, body.max_tokens_second)


def _prompt_options(
    body: ChatRequest, context: PromptContext, resolver: RequestResolver
) -> PromptOptions:
    effort = body.reasoning_effort or body.chat_template_kwargs.reasoning_effort
    variables = {"preserve_thinking": body.preserve_thinking, **_effort_variable(effort)}
    wants_thinking = body.enable_thinking and body.chat_template_kwargs.enable_thinking
    options = PromptOptions(
        mode=body.mode,
        template=instruction_template(body, resolver),
        variables=variables,
        command=body.chat_instruct_command,
        thinking=wants_thinking and effort != "none" and not body.grammar,
    )
    if not (body.chat_template_str and body.mode == "chat"):
        return options
    # TextGen's chat mode is itself a template, which a client may replace.
    names = {"name1": context.names.user, "name2": context.names.assistant, "user_bio": ""}
    template = ChatTemplate(body.chat_template_str, "chat_template_str")
    return replace(options, mode="instruct", template=template, variables=variables | names)


def _effort_variable(effort: str) -> Json:
    return {} if effort in ("", "none") else {"reasoning_effort": effort}


def with_choices(body: BaseCompletionRequest, requests: list[GenerationRequest]) -> GenerationBatch:
    """Repeats each request `n` times. With a fixed seed, the choices get consecutive seeds."""
    if len(requests) * body.n > MAX_CHOICES:
        raise BadInput(f"The prompts times n must be at most {MAX_CHOICES}.", "n")
    choices = [
        _with_seed_offset(request, offset) for request in requests for offset in range(body.n)
    ]
    return GenerationBatch(choices, body.model, body.max_tokens_second)


def _with_seed_offset(request: GenerationRequest, offset: int) -> GenerationRequest:
    if request.sampling.seed == RANDOM_SEED:
        return request
    seed = request.sampling.seed + offset
    max_seed = getattr(PARAMS["seed"], "high", 2**31 - 1)
    if seed > max_seed:
        seed = offset
    return replace(request, sampling=request.sampling.model_copy(update={"seed": seed}))
