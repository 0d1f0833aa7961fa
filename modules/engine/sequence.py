"""One reply in progress."""

from ..boundary import Task
from ..callbacks import Callback, Done, FinishReason, Token, Usage
from .drafting import MAX_DRAFT, Drafter
from .runner import Cache, Floats
from .samplers import TokenPicker
from .vocabulary import TextDecoder, Vocabulary


class Sequence:
    def __init__(
        self, task: Task, report: Callback, cache: Cache, vocabulary: Vocabulary, continues: bool
    ) -> None:
        """`continues` says whether the reply's text runs on from the prompt's."""
        self.task = task
        self.report = report
        self.cache = cache
        self.tokens = list(task.prompt)
        self._cached_tokens = len(cache.tokens)
        self._end_ids = vocabulary.end_ids
        self._picker = TokenPicker(task.sampling)
        self._drafter = Drafter()
        self._decoder = TextDecoder(vocabulary, task.prompt if continues else [], task.watched)

    @property
    def generated(self) -> int:
        return len(self.tokens) - len(self.task.prompt)

    @property
    def unread(self) -> list[int]:
        """The tokens that the model has yet to evaluate."""
        return self.tokens[len(self.cache.tokens) :]

    def draft(self, min_chance: float) -> list[int]:
        if not self.cache.can_take_back(1 + MAX_DRAFT):
            return []
        limit = self.task.sampling.max_new_tokens - self.generated - 1
        return self._drafter.draft(self.tokens, limit, min_chance)

    def advance(self, logits: Floats) -> FinishReason | None:
        """Take a token from each row, for as long as the rows follow from right guesses.

        Returns why the reply ends, if it does.
        """
        for row in logits:
            reason = self._take(row)
            read = len(self.tokens) - 1
            if reason or self.cache.tokens[read : read + 1] != self.tokens[read:]:
                break
        if len(self.cache.tokens) > read:
            self.cache.rewind_to(read)
        return reason

    def _take(self, logits: Floats) -> FinishReason | None:
        may_end = not self.task.ignore_eos and self.generated >= self.task.min_tokens
        token = self._picker.pick(logits, self.tokens, () if may_end else self._end_ids)
        self.tokens.append(token)
        self._drafter.follow(self.tokens)
        self.report(Token(self._decoder.add(token), token))
        if token in self._end_ids:
            return "stop"
        return "length" if self.generated >= self.task.sampling.max_new_tokens else None

    def done(self, reason: FinishReason) -> Done:
        return Done(reason, Usage(len(self.task.prompt), self._cached_tokens, self.generated))
