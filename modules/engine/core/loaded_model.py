"""The record of a loaded model that the scheduler works with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...errors import check_token_ids
from ...types import BackendRequest, PromptInput
from ..runners.base import ImageInputs, Runner, Shortlist, StepInput
from ..tokenizer import Tokenizer

if TYPE_CHECKING:  # it imports torch, which a GGUF model has no use for
    from ..vision import ImageProcessor


@dataclass(frozen=True)
class LoadedModel:
    """A model's runner and tokenizer, with the limits that were chosen for it at load."""

    runner: Runner
    tokenizer: Tokenizer
    # The memory that the prefix cache may fill.
    cache_budget_bytes: int
    # Tokens prefilled in one step. Between steps, a cancel is noticed and other replies can decode.
    prompt_chunk: int
    # Whether speculative decoding is on.
    speculative_decoding: bool
    # The memory that all caches may fill together, running or idle. None sets no limit.
    cache_limit_bytes: int | None = None
    # The runner of a small model with the same vocabulary, which proposes draft tokens.
    draft_runner: Runner | None = None
    # It stands in for `runner.run` in decoding, where whole rows of logits are costly to fetch.
    run_for_shortlists: Callable[[list[StepInput]], list[list[Shortlist]]] | None = None
    # Whether a prompt can start from the cache of another that begins as it does.
    can_resume: bool = True
    is_encoder_decoder: bool = False
    image_processor: "ImageProcessor | None" = None

    def encode(self, prompt_input: PromptInput) -> list[int]:
        """Returns the prompt's token ids, including those that stand for its images."""
        if self.image_processor and prompt_input.images:
            return self.image_processor.encode(prompt_input)
        return self.tokenizer.encode(prompt_input.text, prompt_input.add_special_tokens)

    def decode(self, tokens: list[int]) -> str:
        check_token_ids(tokens, self.tokenizer.size)
        return self.tokenizer.decode(tokens)

    def image_inputs(self, request: BackendRequest) -> ImageInputs | None:
        return self.image_processor.image_inputs(request) if self.image_processor else None
