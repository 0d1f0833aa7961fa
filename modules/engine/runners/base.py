"""The interfaces that the scheduler uses to run a model: `Runner` and its `Cache`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Snapshot = TypeVar("Snapshot")

MAX_SNAPSHOTS = 3


class Cache(Protocol):
    """One sequence's KV cache or recurrent state, after the model has run on `tokens`."""

    tokens: list[int]

    def memory(self) -> dict[int, int]:
        """Returns the bytes that it holds, by block. A shared block has one key in every cache."""

    def restorable_length(self, length: int) -> int:
        """Returns the most tokens, up to `length`, after which the exact state can be recovered.

        It is 0 if nothing can be. `trim` and `copy` take only such lengths.
        """

    def snapshot(self, is_provisional: bool = False) -> None:
        """Keeps the present length restorable, where a layer would otherwise forget its past.

        Only the last few snapshots are kept, and a provisional one is the first to go.
        """

    def can_rollback(self, count: int) -> bool:
        """Returns whether `count` tokens can be added and then trimmed, as draft tokens are."""

    def trim(self, length: int) -> None:
        """Drops everything after the first `length` tokens."""

    def copy(self, length: int) -> Self:
        """Returns an independent cache of the first `length` tokens."""


def with_snapshot(
    snapshots: dict[int, Snapshot], length: int, snapshot: Snapshot, is_provisional: bool
) -> dict[int, Snapshot]:
    """Adds to a cache's snapshots, which are by length and in the order in which they go."""
    if is_provisional and length in snapshots:
        return snapshots
    others = [item for item in snapshots.items() if item[0] != length]
    kept = dict(others[1 - MAX_SNAPSHOTS :])
    return {length: snapshot, **kept} if is_provisional else {**kept, length: snapshot}


@dataclass(frozen=True)
class ImageInputs:
    """A prompt's images. The prompt is prefilled up to the last image's end in a single step."""

    # The index just after the prompt's last image token.
    end: int
    # Given the number of tokens in that prefill, this returns the model's image arguments.
    inputs: Callable[[int], dict[str, Any]]


@dataclass(frozen=True)
class StepInput:
    """One sequence's part of a batch: the tokens to run, and the cache that they extend."""

    cache: Cache
    tokens: list[int]
    # How many of the last positions need logits. It is 0 in the middle of a prefill.
    logit_rows: int
    image_inputs: ImageInputs | None = None


@dataclass(frozen=True)
class Shortlist:
    """The likeliest tokens of a row of logits that is still on a GPU. They are in no order."""

    logits: Floats
    ids: NDArray[np.intp]
    # The logarithm of the softmax's divisor, over all tokens.
    log_total: float
    vocabulary_size: int
    whole_row: Callable[[], Floats]


@dataclass(frozen=True)
class Block:
    """A piece of a cache, such as a page, as bytes."""

    # It depends on this many of the first tokens. It holds no trace of any others, which may have
    # been a draft's or a temporary chat's.
    end: int
    size: int
    read: Callable[[], NDArray[np.uint8]]


# A cache's blocks by name, for its present length and for each snapshot's.
Contents = dict[int, dict[str, Block]]
BlockReaders = Mapping[str, Callable[[], NDArray[np.uint8]]]
SavedContents = Mapping[int, BlockReaders]


def page_ends(length: int, page_size: int) -> list[int]:
    return [min(start + page_size, length) for start in range(0, length, page_size)]


class Runner(Protocol):
    """Runs a model's forward pass on a batch of sequences."""

    # Whether its caches forget their past, and so can go back far only to a snapshot.
    needs_snapshots: bool

    def new_cache(self) -> Cache: ...

    def cache_bytes(self, length: int) -> int:
        """Returns the most memory that a cache of this many tokens holds, or 0 if not known."""

    def run(self, batch: list[StepInput]) -> list[Floats]:
        """Appends each input's tokens to its cache, and returns the rows of logits for each."""


@runtime_checkable
class SavingRunner(Runner, Protocol):
    """A runner whose caches can be kept on disk."""

    # It differs wherever one model's blocks would hold other bytes. None if none can be saved.
    cache_format: str | None

    def contents_of(self, cache: Any) -> Contents:
        """Returns nothing if this cache cannot be saved. Read the blocks before the next step."""

    def restore_cache(self, tokens: list[int], saved: SavedContents) -> Cache:
        """Makes a cache from its saved blocks. Raises ValueError if they do not fit."""
