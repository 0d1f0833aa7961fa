"""Translates Anthropic's request bodies into generation requests."""

from ...chat.prompt.request import ChatPromptRequest, PromptOptions
from ...client_requests.history import split_unfinished
from ...client_requests.resolver import RequestResolver
from ..request_runner import GenerationBatch
from .requests import CountRequest, MessagesRequest


def messages_batch(body: MessagesRequest, resolver: RequestResolver) -> GenerationBatch:
    """Translates a /v1/messages body into a single request."""
    request = resolver.generation_request(body, chat_prompt(body, resolver), body.stop_sequences)
    return GenerationBatch([request], body.model, body.max_tokens_second)


def chat_prompt(body: CountRequest, resolver: RequestResolver) -> ChatPromptRequest:
    """Returns the body's prompt. A last message from the assistant starts the reply."""
    turns, unfinished = split_unfinished(body.turns(), continues=True)
    tools = body.offered_tools()
    options = PromptOptions(thinking=body.thinking.type != "disabled" and not body.grammar)
    return resolver.chat_prompt(
        ChatPromptRequest(turns, unfinished=unfinished, tool_use=tools, options=options)
    )
