"""Runs a described model on the kernels alone, with all sequences' tokens as rows of one batch."""

import time
import zlib

import numpy as np

from ...models.description import Model, Rope, parts_of
from ..base import MAX_SNAPSHOTS, Contents, Floats, SavedContents, StepInput
from ..passes import divide_rows, split_into_passes
from .builder import Matrices, ProgramBuilder
from .forward_pass import ForwardPass
from .kernels.executor import Ints
from .kernels.intrinsics import HAS_FP16_CONVERSION
from .kernels.microkernel import PANEL
from .kernels.rows import TILE_ROWS
from .kv_cache import FusedCache
from .matrix import FLOAT_DTYPES, QuantisedMatrix
from .program import Program, new_rows, use_rows
from .step_tables import MAX_ROWS


class FusedRunner:
    """Runs a step as two programs: one for the blocks, and one for the logits."""

    def __init__(
        self, model: Model, matrices: Matrices, threads: int, wants_fp16_cache: bool
    ) -> None:
        """`matrices` has the model's weights, packed."""
        self.is_quantised = any(isinstance(each, QuantisedMatrix) for each in matrices.values())
        # Beside quantised weights, the rounding of a 16-bit cache is lost in the noise.
        self.has_fp16_cache = (wants_fp16_cache or self.is_quantised) and HAS_FP16_CONVERSION
        cache_format = "F16" if self.has_fp16_cache else "F32"
        self._forward = ForwardPass(model, matrices, threads, FLOAT_DTYPES[cache_format])
        self._layouts = self._forward.tables.layouts
        # LongRoPE's frequencies depend on the context length that the model is loaded with.
        ropes = b"".join(rope.frequencies.tobytes() for rope in parts_of(model, Rope))
        self.cache_format: str | None = f"{cache_format} {PANEL} {zlib.crc32(ropes)}"
        self.needs_snapshots = any(layout.forgets for layout in self._layouts)
        # The time spent inside programs, which all threads share. The rest of a step is serial.
        self.parallel_seconds = 0.0
        self._embedding = matrices[model.embedding]
        self._embedding_scale = np.float32(model.embedding_scale)
        self._layer_embedding = matrices[model.layer_embedding] if model.layer_embedding else None
        self._logit_cap = model.logit_cap

        builder = ProgramBuilder(matrices, threads)
        self._head = builder.program
        self._head_rows = new_rows(TILE_ROWS)
        self._head_input = builder.buffer(TILE_ROWS, model.embedding.inputs)
        normed = builder.norm(self._head_rows, self._head_input, model.norm)
        self._head_output = builder.linear(self._head_rows, normed, model.head)

    def new_cache(self) -> FusedCache:
        return FusedCache(self._layouts)

    def contents_of(self, cache: FusedCache) -> Contents:
        return cache.contents()

    def restore_cache(self, tokens: list[int], saved: SavedContents) -> FusedCache:
        return FusedCache.restored(self._layouts, tokens, saved)

    def cache_bytes(self, length: int) -> int:
        snapshots = MAX_SNAPSHOTS if self.needs_snapshots else 0
        return sum(layout.bytes_at(length, snapshots) for layout in self._layouts)

    def run(self, batch: list[StepInput]) -> list[Floats]:
        hidden = self.hidden_states(batch)
        logits = np.empty((len(hidden), self._head_output.shape[1]), np.float32)
        for start in range(0, len(hidden), TILE_ROWS):
            rows = hidden[start : start + TILE_ROWS]
            self._head_input[: len(rows)] = rows
            use_rows(self._head_rows, len(rows))
            self._run_timed(self._head)
            logits[start : start + TILE_ROWS] = self._head_output[: len(rows)]
        if self._logit_cap:
            logits = np.tanh(logits / self._logit_cap) * self._logit_cap
        return divide_rows(logits, batch)

    def hidden_states(self, batch: list[StepInput]) -> Floats:
        """Runs the blocks, and returns their result for the rows that need logits."""
        forward = self._forward
        results = []
        for feeds, wanted_rows in split_into_passes(batch, MAX_ROWS, MAX_ROWS):
            forward.tables.fill(feeds)
            self._embed(np.array([token for feed in feeds for token in feed.tokens]))
            self._run_timed(forward.program, None if wanted_rows else forward.cache_operations)
            results.append(forward.hidden[wanted_rows])
        return np.concatenate(results)

    def _embed(self, tokens: Ints) -> None:
        forward = self._forward
        count = len(tokens)
        if tokens.max() >= self._embedding.outputs:
            raise IndexError(f"the model has no embedding for the token {tokens.max()}")
        forward.hidden[:count] = self._embedding.rows(tokens) * self._embedding_scale
        if self._layer_embedding:
            forward.embedded[:count] = forward.hidden[:count]
            all_layers = self._layer_embedding.rows(tokens)
            for index, own in forward.layer_embeddings.items():
                own[:count] = all_layers.reshape(count, -1, own.shape[1])[:, index]

    def _run_timed(self, program: Program, length: int | None = None) -> None:
        start = time.perf_counter()
        program.run(length)
        self.parallel_seconds += time.perf_counter() - start
