"""A loaded model, in the terms that the scheduler needs."""

from dataclasses import dataclass

from ..boundary import Task, Wording
from ..errors import check_token_ids
from .runner import Runner
from .vision import Eyes, Sight
from .vocabulary import Vocabulary


@dataclass(frozen=True)
class Engine:
    runner: Runner
    vocabulary: Vocabulary
    cache_budget_bytes: int
    # Prompt tokens in one step. Between steps a cancel is seen, and other replies get their turn.
    prompt_chunk: int
    drafts: bool
    is_encoder_decoder: bool = False
    eyes: Eyes | None = None

    def encode(self, wording: Wording) -> list[int]:
        if self.eyes and wording.images:
            return self.eyes.encode(wording)
        return self.vocabulary.encode(wording.text, wording.add_special_tokens)

    def decode(self, tokens: list[int]) -> str:
        check_token_ids(tokens, self.vocabulary.size)
        return self.vocabulary.decode(tokens)

    def sight(self, task: Task) -> Sight | None:
        return self.eyes.sight(task) if self.eyes else None
