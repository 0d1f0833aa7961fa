"""The fused runner's cache, with a state for each kind of layer: keys and values, or recurrent."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from ...weights.formats import Bytes
from ..base import Block, Contents, SavedContents, with_snapshot
from .kernels.attention import PAGE, LayerCache
from .kernels.microkernel import PANEL
from .program import aligned_zeros

# Layers with a window keep this many more positions, so that their cache can be trimmed a little.
WINDOW_SLACK = 512

# By page number.
ArrayReaders = Mapping[int, Callable[[], Bytes]]


@dataclass
class StateLayout:
    """The shape of the state that all layers of one kind keep together."""

    is_recurrent: bool = False
    window: int | None = None
    # The bytes of a page, or of the whole state if it is recurrent.
    size: int = 0
    # The attention layers in a page, each with its number of KV heads.
    layers: list[tuple[LayerCache, int]] = field(default_factory=list)

    @property
    def forgets(self) -> bool:
        return self.is_recurrent or self.window is not None

    def new_state(self) -> "PagedState | RecurrentState":
        return RecurrentState(self.size) if self.is_recurrent else PagedState(self)

    def bytes_at(self, length: int, snapshots: int) -> int:
        """Returns the most memory that a state of this length holds, with its snapshots."""
        if self.is_recurrent:
            return (1 + snapshots) * self.size
        if self.window is not None:
            # Beyond its slack, the present state holds the tokens of a step, which are no more.
            length = min(length, (1 + snapshots) * (self.window + PAGE) + 2 * WINDOW_SLACK)
        # A snapshot has its own copy of its last page.
        return (math.ceil(length / PAGE) + snapshots) * self.size


class PagedState:
    """Keys and values in pages, which copies share. A shared page is copied to be written."""

    def __init__(self, layout: StateLayout) -> None:
        self._layout = layout
        self._window = layout.window
        self._length = 0
        # By page number. Those that have fallen out of the window are gone.
        self._pages: dict[int, Bytes] = {}
        self._table = np.zeros(0, np.int64)
        # Another state may hold the pages before this one too, so they must not be written.
        self._first_private = 0

    @property
    def address(self) -> int:
        """The address of the list of its pages' addresses."""
        return int(self._table.ctypes.data)

    def arrays(self) -> dict[int, Bytes]:
        return self._pages

    def block(self, number: int) -> Block:
        page = self._pages[number]
        end = (number + 1) * PAGE
        if end <= self._length:
            return Block(end, page.nbytes, page.view)
        return Block(self._length, page.nbytes, partial(self._without_trimmed_tokens, page))

    def _without_trimmed_tokens(self, last_page: Bytes) -> Bytes:
        page = last_page.copy()
        for cache, head_count in self._layout.layers:
            _erase_positions(page, self._length % PAGE, cache, head_count)
        return page

    def restore(self, length: int, arrays: ArrayReaders) -> None:
        """Grows into a saved state. Its own full pages stay, so that snapshots share them."""
        own = {
            number: page for number, page in self._pages.items() if number < self._length // PAGE
        }
        self._length = length
        count = math.ceil(length / PAGE)
        first = min([self._first_needed(length), *arrays])
        if first < 0 or sorted(arrays) != list(range(first, count)):
            raise ValueError("the saved cache does not have the pages of its tokens")
        self._table = np.pad(self._table, (0, count - len(self._table)))
        self._pages = {number: own[number] for number in own.keys() & arrays.keys()}
        for number in arrays.keys() - own.keys():
            _copy_exactly(arrays[number](), self._put_new_page(number))

    def can_trim(self, length: int) -> bool:
        return length == self._length or self._first_needed(length) in self._pages

    def trim(self, length: int) -> None:
        self._length = length
        count = math.ceil(length / PAGE)
        for number in range(count, len(self._table)):
            self._pages.pop(number, None)
        self._table = self._table[:count]
        full_pages = length // PAGE
        if full_pages < min(self._first_private, count):
            # The last page is shared and partly filled, so the next token needs a private copy.
            shared = self._pages[full_pages]
            self._put_new_page(full_pages)[:] = shared
        self._first_private = min(self._first_private, full_pages)

    def copy(self, length: int) -> Self:
        clone = copy.copy(self)
        clone._pages = dict(self._pages)
        clone._table = self._table.copy()
        clone._first_private = len(self._table)
        clone.trim(length)
        self._first_private = max(self._first_private, clone._first_private)
        return clone

    def snapshot(self) -> Self:
        """Returns a copy with only the pages that the next token needs."""
        clone = self.copy(self._length)
        clone._drop_pages_before(self._first_needed(self._length))
        return clone

    def extend(self, count: int) -> None:
        """Allocates the pages for more tokens, and drops those that are far out of the window."""
        first_kept = self._first_needed(self._length - WINDOW_SLACK)
        self._length += count
        old_count = len(self._table)
        new_count = math.ceil(self._length / PAGE)
        if new_count > old_count:
            self._drop_pages_before(first_kept)
            self._table = np.pad(self._table, (0, new_count - old_count))
            for number in range(old_count, new_count):
                self._put_new_page(number)

    def _drop_pages_before(self, first: int) -> None:
        self._pages = {number: page for number, page in self._pages.items() if number >= first}

    def _first_needed(self, length: int) -> int:
        """Returns the first page that the token after `length` others attends to."""
        return 0 if self._window is None else max(length + 1 - self._window, 0) // PAGE

    def _put_new_page(self, number: int) -> Bytes:
        # It starts as zeros, since unused positions are multiplied by 0 and not skipped.
        page = aligned_zeros(self._layout.size, dtype=np.uint8)
        self._pages[number] = page
        self._table[number] = page.ctypes.data
        return page


class RecurrentState:
    """A state of fixed size, which every token overwrites."""

    def __init__(self, size: int) -> None:
        self._length = 0
        self._data = aligned_zeros(size, dtype=np.uint8)

    @property
    def address(self) -> int:
        return int(self._data.ctypes.data)

    def arrays(self) -> dict[int, Bytes]:
        return {0: self._data}

    def block(self, number: int) -> Block:
        return Block(self._length, self._data.nbytes, self._data.view)

    def restore(self, length: int, arrays: ArrayReaders) -> None:
        if list(arrays) != [0]:
            raise ValueError("the saved cache does not have its recurrent state")
        self._length = length
        _copy_exactly(arrays[0](), self._data)

    def can_trim(self, length: int) -> bool:
        return length == self._length

    def trim(self, length: int) -> None:
        if not self.can_trim(length):
            raise ValueError("a recurrent state cannot be rewound")

    def copy(self, length: int) -> Self:
        self.trim(length)
        clone = type(self)(len(self._data))
        clone._length = length
        clone._data[:] = self._data
        return clone

    def snapshot(self) -> Self:
        return self.copy(self._length)

    def extend(self, count: int) -> None:
        self._length += count


State = PagedState | RecurrentState


def _copy_exactly(saved: Bytes, target: Bytes) -> None:
    if saved.shape != target.shape:
        raise ValueError("the saved cache is another model's")
    target[:] = saved


def _erase_positions(page: Bytes, first: int, cache: LayerCache, head_count: int) -> None:
    """Zeroes a layer's keys and values from a position on. They lie as `store_kv` writes them."""
    panels = math.ceil(cache.head_size / PANEL)
    numbers = page[cache.offset :].view(cache.example.dtype)
    blocks = numbers[: head_count * 2 * PAGE * panels * PANEL].reshape(head_count, 2, -1)
    keys = blocks[:, 0, : PAGE * cache.head_size].reshape(head_count, PAGE // PANEL, -1, PANEL)
    values = blocks[:, 1].reshape(head_count, panels, PAGE, PANEL)
    panel, place = divmod(first, PANEL)
    keys[:, panel, :, place:] = 0
    keys[:, panel + 1 :] = 0
    values[:, :, first:] = 0


def _blocks_of(states: list[State]) -> dict[str, Block]:
    return {
        f"{index}-{number}": state.block(number)
        for index, state in enumerate(states)
        for number in state.arrays()
    }


class FusedCache:
    """One sequence's states, and snapshots of them where they forget."""

    def __init__(self, layouts: Sequence[StateLayout]) -> None:
        self.tokens: list[int] = []
        self.states = [layout.new_state() for layout in layouts]
        self._layouts = layouts
        # By length. They are never written to.
        self._snapshots: dict[int, list[State]] = {}

    @classmethod
    def restored(
        cls, layouts: Sequence[StateLayout], tokens: list[int], saved: SavedContents
    ) -> Self:
        """Raises ValueError if the blocks do not fit, since the kernels check no bounds."""
        cache = cls(layouts)
        for length, readers in sorted(saved.items()):
            if cache.tokens:
                cache.snapshot()
            cache.tokens = tokens[:length]
            for index, state in enumerate(cache.states):
                prefix = f"{index}-"
                own = [name for name in readers if name.startswith(prefix)]
                state.restore(
                    length, {int(name.removeprefix(prefix)): readers[name] for name in own}
                )
        return cache

    def contents(self) -> Contents:
        states = {**self._snapshots, len(self.tokens): self.states}
        return {length: _blocks_of(kept) for length, kept in states.items()}

    def memory(self) -> dict[int, int]:
        return {
            id(array): array.nbytes
            for states in (self.states, *self._snapshots.values())
            for state in states
            for array in state.arrays().values()
        }

    def restorable_length(self, length: int) -> int:
        if self._can_trim(length):
            return length
        return max((kept for kept in self._snapshots if kept <= length), default=0)

    def snapshot(self, is_provisional: bool = False) -> None:
        states = [state.snapshot() for state in self.states]
        self._snapshots = with_snapshot(self._snapshots, len(self.tokens), states, is_provisional)

    def can_rollback(self, count: int) -> bool:
        return count <= WINDOW_SLACK and not any(layout.is_recurrent for layout in self._layouts)

    def trim(self, length: int) -> None:
        if self._can_trim(length):
            for state in self.states:
                state.trim(length)
        else:
            self.states = self._states_at(length)
        del self.tokens[length:]
        self._snapshots = self._snapshots_up_to(length)

    def copy(self, length: int) -> Self:
        clone = copy.copy(self)
        clone.tokens = self.tokens[:length]
        clone.states = self._states_at(length)
        clone._snapshots = self._snapshots_up_to(length)
        return clone

    def extend(self, tokens: list[int]) -> None:
        """Records new tokens, and makes room for what they add to the states."""
        self.tokens += tokens
        for state in self.states:
            state.extend(len(tokens))

    def _can_trim(self, length: int) -> bool:
        return all(state.can_trim(length) for state in self.states)

    def _states_at(self, length: int) -> list[State]:
        """Returns copies of the states after `length` tokens, which must be restorable."""
        if length == 0:
            return [layout.new_state() for layout in self._layouts]
        source = self.states if self._can_trim(length) else self._snapshots[length]
        return [state.copy(length) for state in source]

    def _snapshots_up_to(self, length: int) -> dict[int, list[State]]:
        return {kept: states for kept, states in self._snapshots.items() if kept <= length}
