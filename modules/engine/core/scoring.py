"""Turns the logits of a prefill into the scores of the prompt's own tokens."""

import numpy as np

from ...callbacks import SHOWN_ALTERNATIVES, TokenScores
from ...types import Scoring
from ..runners.base import Floats
from ..sampling.logprobs import top_indices
from ..tokenizer import IncrementalDetokenizer, Tokenizer


class PromptScorer:
    """Scores one prompt, a chunk at a time. No row of logits outlives its chunk."""

    def __init__(self, prompt: list[int], scoring: Scoring, tokenizer: Tokenizer) -> None:
        # The index of the first token that has not been reported yet.
        self.next_position = scoring.first
        self._prompt = prompt
        self._top_count = scoring.top_count
        self._tokenizer = tokenizer
        self._detokenizer = IncrementalDetokenizer(tokenizer, prompt[: scoring.first])
        self._special_ids = tokenizer.skipped_ids(())

    def score(self, logits: Floats) -> TokenScores:
        """Scores the next tokens, each by one row of logits."""
        ids = self._prompt[self.next_position : self.next_position + len(logits)]
        self.next_position += len(ids)
        shape = (len(ids), min(self._top_count, logits.shape[1]))
        logprobs = np.empty(len(ids))
        top_ids = np.empty(shape, np.int32)
        top_logprobs = np.empty(shape, np.float32)
        for index, (token, row) in enumerate(zip(ids, logits, strict=True)):
            shifted = row - row.max()
            log_total = np.log(np.exp(shifted).sum(dtype=np.float64))
            logprobs[index] = shifted[token] - log_total
            top_ids[index] = top_indices(shifted, self._top_count)
            top_logprobs[index] = shifted[top_ids[index]] - log_total
        shown = {*ids, *top_ids[:, :SHOWN_ALTERNATIVES].ravel().tolist()}
        pieces = {token: self._tokenizer.piece(token) for token in shown}
        texts = [
            pieces[token] if token in self._special_ids else self._detokenizer.add(token)
            for token in ids
        ]
        return TokenScores(ids, texts, logprobs, top_ids, top_logprobs, pieces)
