"""Runners with no model in them, for testing the scheduler quickly and on a clock of its own."""

import functools
import itertools
import math
import random

import numpy as np

from modules.engine.core.loaded_model import LoadedModel
from modules.engine.runners.base import ImageInputs
from modules.engine.tokenizer import Tokenizer

from . import tiny_models

VOCABULARY = 259
FIRST_ORDINARY_TOKEN = 3
PAGE = 64
PAGE_BYTES = 1000
STATE_BYTES = 300
MAX_SNAPSHOTS = 4
_block_keys = itertools.count()


class FakeClock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


class FakeCache:
    """Holds pages, of which copies share the full ones."""

    def __init__(self):
        self.tokens = []
        self.pages = []

    def memory(self):
        return dict.fromkeys(self.pages, PAGE_BYTES)

    def restorable_length(self, length):
        return length

    def snapshot(self, is_provisional=False):
        raise AssertionError("this cache needs no snapshots")

    def can_rollback(self, count):
        return True

    def extend(self, tokens):
        self.tokens += tokens
        self._add_pages()

    def trim(self, length):
        del self.tokens[length:]
        del self.pages[length // PAGE :]
        self._add_pages()

    def copy(self, length):
        clone = FakeCache()
        clone.pages = self.pages[: length // PAGE]
        clone.extend(self.tokens[:length])
        return clone

    def _add_pages(self):
        while len(self.pages) * PAGE < len(self.tokens):
            self.pages.append(next(_block_keys))


class ForgetfulCache(FakeCache):
    """Also has a recurrent state, which goes back only to a snapshot or within the last step."""

    def __init__(self, max_rollback):
        super().__init__()
        self.snapshots = {}
        self._state = next(_block_keys)
        self._max_rollback = max_rollback
        self._rollback_floor = 0

    def memory(self):
        states = dict.fromkeys([self._state, *self.snapshots.values()], STATE_BYTES)
        return super().memory() | states

    def restorable_length(self, length):
        if length == len(self.tokens):
            return length
        return max((kept for kept in self.snapshots if kept <= length), default=0)

    def snapshot(self, is_provisional=False):
        self.snapshots[len(self.tokens)] = next(_block_keys)
        self.snapshots = dict(list(self.snapshots.items())[-MAX_SNAPSHOTS:])

    def can_rollback(self, count):
        return count <= self._max_rollback

    def extend(self, tokens):
        super().extend(tokens)
        self._rollback_floor = len(self.tokens) - min(len(tokens), self._max_rollback)

    def trim(self, length):
        assert length >= self._rollback_floor or length in self.snapshots
        super().trim(length)
        self.snapshots = self._snapshots_up_to(length)
        self._rollback_floor = length

    def copy(self, length):
        assert self.restorable_length(length) == length
        clone = ForgetfulCache(self._max_rollback)
        clone.pages = self.pages[: length // PAGE]
        clone.extend(self.tokens[:length])
        clone.snapshots = self._snapshots_up_to(length)
        clone._rollback_floor = length
        return clone

    def _snapshots_up_to(self, length):
        return {kept: key for kept, key in self.snapshots.items() if kept <= length}


def favourite(tokens):
    """The main model's likeliest token, which depends on every token before it."""
    return FIRST_ORDINARY_TOKEN + hash(tuple(tokens)) % (VOCABULARY - FIRST_ORDINARY_TOKEN)


def other_than(token):
    return token + 1 if token + 1 < VOCABULARY else FIRST_ORDINARY_TOKEN


def main_model(tokens):
    return favourite(tokens), 0.8


def agreeing(share):
    """A draft model that is right this often, and is surer when it is right."""

    def predict(tokens):
        if random.Random(hash(tuple(tokens))).random() < share:
            return favourite(tokens), 0.7
        return other_than(favourite(tokens)), 0.3

    return predict


class FakeRunner:
    """`predict` maps tokens to the likeliest next one and its probability.

    `seconds` maps a step's number of rows to what it takes on the clock.
    """

    def __init__(
        self, predict=main_model, *, clock=None, seconds=None, max_rollback=None, width=VOCABULARY
    ):
        self.predict = predict
        self.seconds = seconds
        self.needs_snapshots = max_rollback is not None
        # For each step, the number of tokens in each input.
        self.steps = []
        self._clock = clock
        self._max_rollback = max_rollback
        self._width = width

    @property
    def tokens_read(self):
        return sum(map(sum, self.steps))

    def new_cache(self):
        return ForgetfulCache(self._max_rollback) if self.needs_snapshots else FakeCache()

    def cache_bytes(self, length):
        states = (1 + MAX_SNAPSHOTS) * STATE_BYTES if self.needs_snapshots else 0
        return math.ceil(length / PAGE) * PAGE_BYTES + states

    def run(self, batch):
        self.steps.append([len(item.tokens) for item in batch])
        if self._clock:
            self._clock.now += self.seconds(sum(self.steps[-1]))
        return [self._logits(item) for item in batch]

    def _logits(self, item):
        assert 0 <= item.logit_rows <= len(item.tokens)
        assert max(item.tokens) < self._width
        item.cache.extend(item.tokens)
        tokens = item.cache.tokens
        logits = np.zeros((item.logit_rows, self._width), np.float32)
        for row, end in enumerate(range(len(tokens) - item.logit_rows + 1, len(tokens) + 1)):
            token, prob = self.predict(tokens[:end])
            logits[row, token % self._width] = math.log(prob / (1 - prob) * (self._width - 1))
        return logits


@functools.cache
def _tokenizer():
    return Tokenizer(tiny_models.byte_tokenizer(), [])


def fake_engine(runner, **options):
    defaults = {"cache_budget_bytes": 10**9, "prompt_chunk": 100, "speculative_decoding": True}
    return LoadedModel(runner, _tokenizer(), **(defaults | options))


def text(seed, length):
    """Tokens that seldom repeat, so that prompt lookup finds little in them."""
    return random.Random(seed).choices(range(FIRST_ORDINARY_TOKEN, VOCABULARY), k=length)


class FakeImageProcessor:
    """Says that every prompt has an image, which ends at this index."""

    def __init__(self, end):
        self._end = end

    def image_inputs(self, request):
        return ImageInputs(self._end, lambda length: {})
