"""Runs an encoder-decoder: the prompt goes to the encoder, and the reply to the decoder."""

from dataclasses import dataclass, field
from typing import Any, Self

import torch
from transformers import PreTrainedModel

from ...device import input_device
from ..base import Floats, StepInput
from .decoder import as_array


@dataclass
class Seq2SeqCache:
    """The encoder's output and the decoder's KV cache, for one sequence.

    It is never reused, because an encoder attends in both directions, so the state of a prefix
    depends on what follows it.
    """

    tokens: list[int] = field(default_factory=list)
    encoded: Any = None
    state: Any = None

    def memory(self) -> dict[int, int]:
        return {}

    def restorable_length(self, length: int) -> int:
        return 0

    def snapshot(self, is_provisional: bool = False) -> None:
        pass

    def can_rollback(self, count: int) -> bool:
        return False

    def trim(self, length: int) -> None:
        raise TypeError("an encoder-decoder's cache cannot be rewound")

    def copy(self, length: int) -> Self:
        raise TypeError("an encoder-decoder's cache cannot be shared")


class Seq2SeqRunner:
    """Runs an encoder-decoder model through transformers, one sequence at a time."""

    needs_snapshots = False

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model
        config = model.generation_config
        start = config.decoder_start_token_id
        start_tokens = [config.bos_token_id if start is None else start, config.forced_bos_token_id]
        self._start_tokens = [token for token in start_tokens if token is not None]

    def new_cache(self) -> Seq2SeqCache:
        return Seq2SeqCache()

    def cache_bytes(self, length: int) -> int:
        return 0

    @torch.inference_mode()
    def run(self, batch: list[StepInput]) -> list[Floats]:
        return [as_array(self.forward(item)) for item in batch]

    def forward(self, item: StepInput) -> torch.Tensor:
        """Runs one sequence. The encoder runs once, when the prompt's last chunk has arrived."""
        cache = item.cache
        assert isinstance(cache, Seq2SeqCache)
        cache.tokens += item.tokens
        if not item.logit_rows:
            return torch.empty(0, 0)
        device = input_device(self.model)
        decoder_tokens = item.tokens
        if cache.encoded is None:
            prompt = torch.tensor([cache.tokens], device=device)
            cache.encoded = self.model.get_encoder()(input_ids=prompt)
            decoder_tokens = self._start_tokens
        output = self.model(
            encoder_outputs=cache.encoded,
            decoder_input_ids=torch.tensor([decoder_tokens], device=device),
            cache=cache.state,
            use_cache=True,
        )
        cache.state = output.cache
        logits: torch.Tensor = output.logits[0, -item.logit_rows :]
        return logits
