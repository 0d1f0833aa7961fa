"""The tables that tell the kernels about one pass: its rows, their positions and their caches."""

import math
from collections.abc import Sequence

import numpy as np

from ...models.description import QueryScaling, Rope
from ..base import Floats
from ..passes import Feed
from .kernels.attention import SEGMENT, Positions
from .kernels.executor import Ints
from .kv_cache import StateLayout
from .program import aligned_zeros, new_rows, use_rows

# The most rows in one pass through the model.
MAX_ROWS = 512
# The rows of partial attention results. A row that is split by position has one for each segment.
MAX_PARTIALS = MAX_ROWS + 2048


def _integers(*shape: int) -> Ints:
    return aligned_zeros(*shape, dtype=np.int64)


class StepTables:
    """A program holds these arrays' addresses, and `fill` writes them before each pass."""

    def __init__(self, span_tokens: int) -> None:
        """Attention takes up to `span_tokens` of a sequence together, to read its keys once."""
        self.span_tokens = span_tokens
        self.rows = new_rows(MAX_ROWS)
        self.positions = Positions(
            row_count=self.rows.row_count,
            rows=_integers(MAX_ROWS, 2),
            spans=_integers(MAX_PARTIALS, 5),
            span_count=_integers(1),
            partials=_integers(MAX_ROWS, 3),
        )
        self.sequence_count = _integers(1)
        # For each sequence: its first row and its number of rows.
        self.sequences = _integers(MAX_ROWS, 2)
        self.layouts: list[StateLayout] = []
        self._state_addresses: list[Ints] = []
        self._rotations: dict[tuple[Rope, QueryScaling | None], tuple[Floats, Floats]] = {}

    def reserve_state(
        self, size: int, window: int | None = None, is_recurrent: bool = False
    ) -> tuple[StateLayout, Ints, int]:
        """Adds bytes to a kind of state. Returns it, its address by sequence, and their offset."""
        kinds = [(layout.is_recurrent, layout.window) for layout in self.layouts]
        if (is_recurrent, window) not in kinds:
            kinds.append((is_recurrent, window))
            self.layouts.append(StateLayout(is_recurrent, window))
            self._state_addresses.append(_integers(MAX_ROWS))
        index = kinds.index((is_recurrent, window))
        offset = self.layouts[index].size
        self.layouts[index].size += size
        return self.layouts[index], self._state_addresses[index], offset

    def rotation(self, rope: Rope | None, scaling: QueryScaling | None) -> tuple[Floats, Floats]:
        """Returns the arrays that will hold each row's cosines and sines."""
        pairs = len(rope.frequencies) if rope else 0
        arrays = aligned_zeros(MAX_ROWS, pairs), aligned_zeros(MAX_ROWS, pairs)
        return self._rotations.setdefault((rope, scaling), arrays) if rope else arrays

    def fill(self, feeds: Sequence[Feed]) -> None:
        """Extends the caches by the feeds' tokens, and describes those to the kernels."""
        rows: list[tuple[int, int]] = []
        for sequence, (cache, tokens) in enumerate(feeds):
            start = len(cache.tokens)
            cache.extend(tokens)
            self.sequences[sequence] = (len(rows), len(tokens))
            rows += [(sequence, start + offset) for offset in range(len(tokens))]
            for addresses, state in zip(self._state_addresses, cache.states, strict=True):
                addresses[sequence] = state.address
        self.sequence_count[0] = len(feeds)
        use_rows(self.rows, len(rows))
        self.positions.rows[: len(rows)] = rows
        self._divide_attention(feeds)
        positions = self.positions.rows[: len(rows), 1]
        for (rope, scaling), (cos, sin) in self._rotations.items():
            cos[: len(rows)], sin[: len(rows)] = rope.cos_and_sin(positions, scaling)

    def _divide_attention(self, feeds: Sequence[Feed]) -> None:
        """Divides long feeds by row, and short ones by position, so that all threads have work."""
        spans: list[tuple[int, ...]] = []
        partials: list[tuple[int, int, int]] = []
        first_row = next_partial = 0
        for cache, tokens in feeds:
            start = len(cache.tokens) - len(tokens)
            for offset in range(0, len(tokens), self.span_tokens):
                count = min(self.span_tokens, len(tokens) - offset)
                segments = math.ceil((start + offset + count) / SEGMENT)
                has_room = next_partial + count * segments <= MAX_PARTIALS - MAX_ROWS
                if count == len(tokens) and has_room:
                    ranges = [(segment, segment + 1) for segment in range(segments)]
                else:
                    ranges = [(0, segments)]
                partials += [(next_partial + row, len(ranges), count) for row in range(count)]
                for first_segment, last_segment in ranges:
                    spans.append((first_row, count, first_segment, last_segment, next_partial))
                    next_partial += count
                first_row += count
        self.positions.span_count[0] = len(spans)
        self.positions.spans[: len(spans)] = spans
        self.positions.partials[: len(partials)] = partials
