"""Turns a passage into one model's tokens, and finds those that are scored."""

from dataclasses import dataclass, replace

from ...chat.prompt.builder import PromptBuilder
from ...chat.prompt.turns import Turn
from ...engine.core.prefix_cache import common_prefix_length
from ...generation.budget import BYTES_PER_TOKEN
from ...generation.models.handle import ModelHandle
from .corpus import Passage

# Stands for the reply while its prompt is built, so that the reply's own words trigger no lore.
REPLY_MARK = "…"


@dataclass(frozen=True)
class TokenisedPassage:
    tokens: list[int]
    # The index of the first token that is scored. All later ones are scored too.
    first: int

    @property
    def scored(self) -> list[int]:
        return self.tokens[self.first :]


def tokenise(passage: Passage, model: ModelHandle, builder: PromptBuilder) -> TokenisedPassage:
    """A text gets only the tokenizer's own special tokens, and a reply the prompt of its chat."""
    encode = model.backend.encode
    if passage.conversation is None:
        return TokenisedPassage(encode(passage.text, add_special_tokens=True), first=1)
    reply_tokens = len(passage.text.encode()) // BYTES_PER_TOKEN + 1
    request = passage.conversation.prompt_request(Turn("assistant", REPLY_MARK), reply_tokens)
    request = replace(
        request,
        options=replace(request.options, thinking=False),
        documents=None,
        summarises=False,
        recalls=False,
    )
    prompt = builder.build_chat(request, model)
    before = prompt.text.removesuffix(REPLY_MARK)
    adds_special = prompt.prompt_input.add_special_tokens
    tokens = encode(before + passage.text, adds_special)
    # A token that joins the prompt's last space to the reply's first word belongs to the reply.
    first = common_prefix_length(encode(before, adds_special), tokens)
    return TokenisedPassage(tokens, max(first, 1))
