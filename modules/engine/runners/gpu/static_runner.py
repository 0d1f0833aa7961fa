"""Runs a described model in steps of a few fixed shapes, on a preallocated KV cache."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch

from ...models.description import Attention, Model, parts_of
from ..base import Contents, Floats, SavedContents, Shortlist, StepInput
from ..passes import divide_rows, split_into_passes
from .forward_pass import ForwardPass
from .graphs import Capture, Step
from .kv_cache import PAGE, PagedCache, PagePool
from .step_inputs import MAX_ROWS, StepInputs, padded_rows
from .weights import Weights

# A longer step keeps the GPU busy while Python runs, so a graph would only cost memory.
MAX_CAPTURED_ROWS = 64
MAX_LOGIT_ROWS = 64
SHORTLIST_TOKENS = 256


def _cached_layers(model: Model) -> list[Attention]:
    return [layer for layer in parts_of(model, Attention) if layer.key]


def page_bytes(model: Model, dtype: torch.dtype) -> int:
    values = sum(2 * layer.kv_heads * layer.head_size for layer in _cached_layers(model))
    return PAGE * values * dtype.itemsize


class StaticRunner:
    """All sequences' tokens are rows of one step. Rows and pages are padded to powers of two."""

    # Layers with a window keep their whole cache.
    needs_snapshots = False
    cache_format: str | None = "pages"

    def __init__(
        self, model: Model, weights: Weights, pages: int, max_sequences: int, capture: Capture
    ) -> None:
        zeros = partial(torch.zeros, dtype=weights.dtype, device=weights.device)
        caches = {}
        for layer in _cached_layers(model):
            shape = (pages * PAGE, layer.kv_heads, layer.head_size)
            caches[layer.cache_id] = zeros(shape), zeros(shape)
        self._pool = PagePool([tensor for pair in caches.values() for tensor in pair])
        self._inputs = StepInputs(self._pool, max_sequences, weights.device)
        self._forward = ForwardPass(model, weights, caches, self._inputs)
        self._embedding_rows = model.embedding.rows
        self._hidden = zeros(MAX_ROWS, model.embedding.inputs)
        self._wanted_rows = zeros(MAX_LOGIT_ROWS, dtype=torch.int64)
        self._logits = zeros(MAX_LOGIT_ROWS, model.head.weight.outputs, dtype=torch.float32)
        self._capture = capture
        self._steps: dict[tuple[object, ...], Step] = {}

    def new_cache(self) -> PagedCache:
        return PagedCache(self._pool)

    def contents_of(self, cache: PagedCache) -> Contents:
        return cache.contents()

    def restore_cache(self, tokens: list[int], saved: SavedContents) -> PagedCache:
        cache = self.new_cache()
        cache.restore(tokens, saved[len(tokens)])
        return cache

    def cache_bytes(self, length: int) -> int:
        return math.ceil(length / PAGE) * self._pool.page_bytes

    @torch.no_grad()
    def run(self, batch: list[StepInput]) -> list[Floats]:
        parts = [logits.to("cpu", copy=True) for logits in self._run_for_logits(batch)]
        return divide_rows(torch.cat(parts or [torch.empty(0, 0)]).numpy(), batch)

    @torch.no_grad()
    def run_for_shortlists(self, batch: list[StepInput]) -> list[list[Shortlist]]:
        """Is like `run`, but brings back only the likeliest tokens of each row."""
        rows = [row for logits in self._run_for_logits(batch) for row in _shortlists(logits)]
        return divide_rows(rows, batch)

    def _run_for_logits(self, batch: list[StepInput]) -> Iterator[torch.Tensor]:
        """Yields the rows of logits in parts, each of which the next overwrites."""
        # On a GPU, an index that is out of range would end the process.
        highest = max(max(item.tokens) for item in batch)
        if highest >= self._embedding_rows:
            raise IndexError(f"the model has no embedding for the token {highest}")
        for feeds, wanted_rows in split_into_passes(batch, MAX_ROWS, self._inputs.max_sequences):
            self._run_step(self._blocks, *self._inputs.fill(feeds))
            for start in range(0, len(wanted_rows), MAX_LOGIT_ROWS):
                wanted = wanted_rows[start : start + MAX_LOGIT_ROWS]
                self._wanted_rows[: len(wanted)] = torch.tensor(wanted)
                self._run_step(self._head, padded_rows(len(wanted)))
                yield self._logits[: len(wanted)]

    def _run_step(self, function: Callable[..., None], rows: int, *sizes: int) -> None:
        key = (function.__name__, rows, *sizes)
        if key not in self._steps:
            step = partial(function, rows, *sizes)
            self._steps[key] = self._capture(step) if rows <= MAX_CAPTURED_ROWS else step
        self._steps[key]()

    def _blocks(self, rows: int, span: int) -> None:
        self._hidden[:rows] = self._forward(rows, span)

    def _head(self, rows: int) -> None:
        self._logits[:rows] = self._forward.logits(self._hidden[self._wanted_rows[:rows]])


def _shortlists(logits: torch.Tensor) -> list[Shortlist]:
    kept = logits.clone()  # for the samplers that turn out to need a whole row
    count = min(SHORTLIST_TOKENS, logits.shape[1])
    top, ids = kept.topk(count, sorted=False)
    # One transfer is one wait. fp32 holds any token id exactly.
    together = torch.cat([top, ids.float(), kept.logsumexp(1, keepdim=True)], dim=1).cpu().numpy()
    return [
        Shortlist(
            logits=row[:count],
            ids=row[count:-1].astype(int),
            log_total=float(row[-1]),
            vocabulary_size=len(whole),
            whole_row=partial(_as_array, whole),
        )
        for row, whole in zip(together, kept, strict=True)
    ]


def _as_array(row: torch.Tensor) -> Floats:
    return row.cpu().numpy()
