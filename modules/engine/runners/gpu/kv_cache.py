"""One preallocated pool of KV cache pages, which all sequences use and may share.

Attention reads the start of the pool in place, and a mask hides other sequences' pages. So a step
gathers nothing. To keep that read short, the pages of the running sequences are moved to the front.
"""

import gc
import math
import weakref
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Self

import numpy as np
import torch

from ...weights.formats import Bytes
from ..base import Block, BlockReaders, Contents, page_ends

PAGE = 64
# The rows that pad a step read and write this page, which no sequence has. It never moves.
PADDING_PAGE = 0
MIN_SPAN_PAGES = 4
# Pages are moved this many at a time, which bounds the memory that it takes.
PAGES_AT_ONCE = 64


class PagePool:
    """A page keeps its id for life. Its slot, which is where it is in the tensors, may change."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        """The tensors hold each layer's keys or values, and their first axis is the cell."""
        self._tensors = [tensor.unflatten(0, (-1, PAGE)) for tensor in tensors]
        self.size = len(self._tensors[0])
        self.page_bytes = sum(tensor[0].nbytes for tensor in self._tensors)
        self.slot_of = np.arange(self.size)
        self._page_at = np.arange(self.size)
        # A page is free once no cache has it, so a cache that is dropped needs no call.
        self.caches: weakref.WeakSet[PagedCache] = weakref.WeakSet()

    def allocate(self, count: int) -> list[int]:
        """Returns the free pages that are nearest the front, or raises MemoryError."""
        free = self._free_pages()
        if len(free) < count:
            gc.collect()
            free = self._free_pages()
        if len(free) < count:
            raise MemoryError("the KV cache is out of memory")
        return free[:count]

    def copy_page(self, source: int, target: int) -> None:
        for tensor in self._tensors:
            tensor[self.slot_of[target]] = tensor[self.slot_of[source]]

    def read_page(self, page: int, count: int) -> Bytes:
        """Returns a page with its first `count` cells, and zeros for the others."""
        parts = [tensor[self.slot_of[page]].clone() for tensor in self._tensors]
        for part in parts:
            part[count:] = 0
        joined = torch.cat([part.flatten() for part in parts])
        return joined.view(torch.uint8).cpu().numpy()

    def write_page(self, page: int, data: Bytes) -> None:
        if len(data) != self.page_bytes:
            raise ValueError("the saved cache is another model's")
        first = self._tensors[0]
        joined = torch.tensor(data, device=first.device).view(first.dtype)
        parts = joined.split([tensor[0].numel() for tensor in self._tensors])
        for tensor, part in zip(self._tensors, parts, strict=True):
            tensor[self.slot_of[page]] = part.view(tensor.shape[1:])

    def bring_to_front(self, caches: Iterable["PagedCache"]) -> int:
        """Returns how many slots attention must read, after moving these caches' pages there."""
        is_needed = self._slots_held_by(caches)
        needed = int(is_needed.sum())
        span = min(max(2 ** math.ceil(math.log2(needed)), MIN_SPAN_PAGES), self.size)
        outside = span + np.flatnonzero(is_needed[span:])
        inside = np.flatnonzero(~is_needed[:span])[: len(outside)]
        for start in range(0, len(outside), PAGES_AT_ONCE):
            part = slice(start, start + PAGES_AT_ONCE)
            self._swap(outside[part], inside[part])
        return int(span)

    def _swap(self, first: np.ndarray, second: np.ndarray) -> None:
        sources, targets = np.concatenate([first, second]), np.concatenate([second, first])
        on_device = torch.from_numpy(np.stack([sources, targets])).to(self._tensors[0].device)
        for tensor in self._tensors:
            tensor[on_device[1]] = tensor[on_device[0]]
        self._page_at[targets] = self._page_at[sources]
        self.slot_of[self._page_at[targets]] = targets

    def _free_pages(self) -> list[int]:
        pages: list[int] = self._page_at[~self._slots_held_by(self.caches)].tolist()
        return pages

    def _slots_held_by(self, caches: Iterable["PagedCache"]) -> np.ndarray:
        is_held = np.zeros(self.size, np.bool_)
        is_held[PADDING_PAGE] = True
        for cache in caches:
            is_held[self.slot_of[cache.pages]] = True
        return is_held


class PagedCache:
    """One sequence's pages. Copies share theirs, and a shared page is copied to be written."""

    def __init__(self, pool: PagePool) -> None:
        self.tokens: list[int] = []
        self.pages = np.zeros(0, np.int64)
        self._pool = pool
        pool.caches.add(self)

    def memory(self) -> dict[int, int]:
        return dict.fromkeys(self.pages.tolist(), self._pool.page_bytes)

    def restorable_length(self, length: int) -> int:
        return length

    def snapshot(self, is_provisional: bool = False) -> None:
        pass

    def can_rollback(self, count: int) -> bool:
        return True

    def trim(self, length: int) -> None:
        del self.tokens[length:]
        self.pages = self.pages[: math.ceil(length / PAGE)]

    def copy(self, length: int) -> Self:
        clone = type(self)(self._pool)
        clone.tokens = list(self.tokens)
        clone.pages = self.pages
        clone.trim(length)
        return clone

    def extend(self, tokens: list[int]) -> None:
        """Records new tokens, and gives them pages that no other cache has."""
        if len(self.tokens) % PAGE and self._shares_last_page():
            [own] = self._pool.allocate(1)
            self._pool.copy_page(self.pages[-1], own)
            self.pages = np.append(self.pages[:-1], own)
        missing = math.ceil((len(self.tokens) + len(tokens)) / PAGE) - len(self.pages)
        if missing:
            self.pages = np.append(self.pages, self._pool.allocate(missing))
        self.tokens += tokens

    def contents(self) -> Contents:
        blocks = {}
        for number, end in enumerate(page_ends(len(self.tokens), PAGE)):
            read = partial(self._pool.read_page, self.pages[number], end - number * PAGE)
            blocks[str(number)] = Block(end, self._pool.page_bytes, read)
        return {len(self.tokens): blocks}

    def restore(self, tokens: list[int], readers: BlockReaders) -> None:
        """Fills a new cache with a saved one's pages."""
        self.extend(tokens)
        for number, page in enumerate(self.pages.tolist()):
            self._pool.write_page(page, readers[str(number)]())

    def _shares_last_page(self) -> bool:
        # A shared page has the same number in every cache.
        last = len(self.pages) - 1
        others = (cache.pages for cache in self._pool.caches if cache is not self)
        return any(len(pages) > last and pages[last] == self.pages[last] for pages in others)
