"""Turns a model's description into the program that runs its blocks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.description import (
    Attention,
    Block,
    Body,
    DeltaNet,
    Experts,
    LayerEmbedding,
    Mlp,
    Model,
    Norm,
    QueryScaling,
    Rope,
    Sum,
    parts_of,
)
from ..base import Floats
from .builder import Matrices, ProgramBuilder
from .kernels import attention, delta_net, experts, microkernel
from .kernels.rows import SLICE, Rows
from .program import SCRATCH_FLOATS, Tasks, aligned_zeros, new_rows, row_slices
from .step_tables import MAX_PARTIALS, MAX_ROWS, StepTables

NO_WINDOW = 2**40
# About this many query heads attend together, so that keys and values are read once for them all.
SPAN_HEADS = 48
NOTHING = np.zeros(0, np.float32)


class ForwardPass:
    """A program that takes `hidden` through every block, and the buffers that it starts from."""

    def __init__(self, model: Model, matrices: Matrices, threads: int, cache_dtype: type) -> None:
        groups = [layer.heads // layer.kv_heads for layer in parts_of(model, Attention)]
        self.tables = StepTables(span_tokens=max(SPAN_HEADS // max(groups, default=1), 1))
        self.hidden = aligned_zeros(MAX_ROWS, model.embedding.inputs)
        # For LayerEmbedding: a copy of the first hidden states, and each layer's own embeddings.
        self.embedded = aligned_zeros(*self.hidden.shape)
        self.layer_embeddings: dict[int, Floats] = {}
        # The operations after these many change no cache, and so matter only for logits.
        self.cache_operations = 0
        self._builder = ProgramBuilder(matrices, threads)
        self.program = self._builder.program
        self._rows = self.tables.rows
        self._cache_example: NDArray[Any] = np.zeros(0, cache_dtype)
        self._layer_caches: dict[int, attention.LayerCache] = {}
        for block in model.blocks:
            self._builder.reuse_buffers()
            result = self._block(self.hidden, block)
            scales = (block.residual_scale, block.residual_scale)
            self._builder.add(self._rows, self.hidden, result, scales, out=self.hidden)

    def _block(self, x: Floats, block: Block) -> Floats:
        normed = self._builder.norm(self._rows, x, block.norm)
        return self._builder.norm(self._rows, self._body(normed, block.body), block.post_norm)

    def _body(self, x: Floats, body: Body) -> Floats:
        match body:
            case Attention():
                return self._attention(x, body)
            case Mlp():
                return self._mlp(self._rows, x, body)
            case Experts():
                return self._experts(x, body)
            case DeltaNet():
                return self._delta_net(x, body)
            case LayerEmbedding():
                return self._layer_embedding(x, body)
            case Sum():
                first, second = self._block(x, body.first), self._block(x, body.second)
                return self._builder.add(self._rows, first, second)

    def _mlp(self, rows: Rows, x: Floats, mlp: Mlp) -> Floats:
        builder = self._builder
        gate, up = builder.linears(rows, x, mlp.gate, mlp.up)
        result = builder.linear(rows, builder.gated(rows, mlp.activation, gate, up), mlp.down)
        if mlp.output_gate is None:
            return result
        return builder.gated(rows, "sigmoid", builder.linear(rows, x, mlp.output_gate), result)

    def _attention(self, x: Floats, layer: Attention) -> Floats:
        builder, rows, positions = self._builder, self._rows, self.tables.positions
        size = layer.head_size
        linears = [each for each in (layer.query, layer.key, layer.value) if each]
        query, *key_and_value = [
            result.reshape(MAX_ROWS, -1, size) for result in builder.linears(rows, x, *linears)
        ]
        self._prepare_heads(query, layer.query_norm, layer.rope, layer.query_scaling)
        if key_and_value:
            self._store_kv(layer, *key_and_value)

        group = layer.heads // layer.kv_heads
        if attention.scratch_floats(self.tables.span_tokens * group, size) > SCRATCH_FLOATS:
            raise ValueError("its attention heads are too large")
        partials = builder.buffer(MAX_PARTIALS, layer.heads, size + attention.PARTIAL_EXTRA)
        self.program.add(
            attention.attend,
            Tasks(positions.span_count, layer.kv_heads),
            positions,
            self._layer_caches[layer.cache_id],
            layer.window or NO_WINDOW,
            float(layer.score_scale),
            query.reshape(MAX_ROWS, layer.kv_heads, group, size),
            partials.reshape(MAX_PARTIALS, layer.kv_heads, group, -1),
        )
        attended = builder.buffer(MAX_ROWS, layer.heads * size)
        self.program.add(
            attention.finish_attention,
            Tasks(rows.row_count, layer.heads),
            positions,
            partials,
            NOTHING if layer.sinks is None else layer.sinks,
            attended.reshape(query.shape),
        )
        if layer.output_gate:
            gate = builder.linear(rows, x, layer.output_gate)
            attended = builder.gated(rows, "sigmoid", gate, attended)
        return builder.linear(rows, attended, layer.output)

    def _store_kv(self, layer: Attention, key: Floats, value: Floats) -> None:
        self._prepare_heads(key, layer.key_norm, layer.rope)
        self._prepare_heads(value, layer.value_norm)
        padded = math.ceil(layer.head_size / microkernel.PANEL) * microkernel.PANEL
        size = 2 * layer.kv_heads * attention.PAGE * padded * self._cache_example.itemsize
        layout, page_tables, offset = self.tables.reserve_state(size, layer.window)
        cache = attention.LayerCache(page_tables, offset, layer.head_size, self._cache_example)
        self._layer_caches[layer.cache_id] = cache
        layout.layers.append((cache, layer.kv_heads))
        tasks = Tasks(self._rows.row_count, layer.kv_heads)
        self.program.add(attention.store_kv, tasks, self.tables.positions, cache, key, value)
        self.cache_operations = len(self.program)

    def _prepare_heads(
        self,
        heads: Floats,
        norm: Norm | None,
        rope: Rope | None = None,
        scaling: QueryScaling | None = None,
    ) -> None:
        if norm or rope:
            self.program.add(
                attention.prepare_heads,
                Tasks(self._rows.row_count, heads.shape[1]),
                heads,
                norm.weight if norm else NOTHING,
                float(norm.epsilon if norm else 0),
                *self.tables.rotation(rope, scaling),
                bool(rope and rope.pairs_neighbours),
            )

    def _experts(self, x: Floats, layer: Experts) -> Floats:
        builder, rows, program = self._builder, self._rows, self.program
        count = layer.router.weight.outputs
        routing = experts.Routing(
            experts=builder.buffer(MAX_ROWS, layer.used, dtype=np.int64),
            weights=builder.buffer(MAX_ROWS, layer.used),
            places=builder.buffer(MAX_ROWS, layer.used, dtype=np.int64),
        )
        scores = builder.linear(rows, builder.norm(rows, x, layer.router_norm), layer.router)
        scales = np.ones(count, np.float32) if layer.scales is None else layer.scales
        arguments = (scores, layer.normalises_chosen, scales, routing)
        program.add(experts.choose_experts, Tasks(rows.row_count, 1), *arguments)
        sorted_rows = new_rows(MAX_ROWS * layer.used)
        counts = builder.buffer(count, dtype=np.int64)
        one_task = Tasks(np.ones(1, np.int64), 1)
        program.add(experts.sort_by_expert, one_task, rows, routing, counts, sorted_rows)

        inputs = builder.buffer(MAX_ROWS * layer.used, x.shape[1])
        normed = builder.norm(rows, x, layer.input_norm)
        tasks = row_slices(rows, x.shape[1])
        program.add(experts.scatter_to_experts, tasks, routing, normed, inputs)
        outputs = self._mlp(sorted_rows, inputs, layer.mlp)
        result = builder.buffer(*x.shape)
        program.add(experts.combine_experts, tasks, routing, outputs, result)
        return result

    def _delta_net(self, x: Floats, layer: DeltaNet) -> Floats:
        builder, rows, tables = self._builder, self._rows, self.tables
        projected, gate, step_sizes, write_gates = builder.linears(
            rows, x, layer.query_key_value, layer.output_gate, layer.step_size, layer.write_gate
        )
        mixed = builder.buffer(*projected.shape)
        self.program.add(
            delta_net.convolve,
            Tasks(tables.sequence_count, math.ceil(mixed.shape[1] / SLICE)),
            self._recurrent_state(layer.convolution.size),
            np.ascontiguousarray(layer.convolution.T),
            projected,
            mixed,
        )
        heads = len(layer.key_head_of)
        result = builder.buffer(*gate.shape)
        result_heads = result.reshape(MAX_ROWS, heads, -1)
        self.program.add(
            delta_net.apply_delta_rule,
            Tasks(tables.sequence_count, heads),
            self._recurrent_state(layer.key_size * result.shape[1]),
            layer.key_size,
            layer.key_head_of,
            mixed,
            step_sizes,
            layer.step_bias,
            layer.decay_rates,
            write_gates,
            result_heads,
        )
        self.cache_operations = len(self.program)
        self._prepare_heads(result_heads, layer.norm)
        return builder.linear(rows, builder.gated(rows, "silu", gate, result), layer.output)

    def _recurrent_state(self, floats: int) -> delta_net.LayerState:
        _, addresses, offset = self.tables.reserve_state(4 * floats, is_recurrent=True)
        return delta_net.LayerState(self.tables.sequences, addresses, offset)

    def _layer_embedding(self, x: Floats, layer: LayerEmbedding) -> Floats:
        builder, rows = self._builder, self._rows
        own = aligned_zeros(MAX_ROWS, layer.projection.weight.outputs)
        self.layer_embeddings[layer.index] = own
        projected = builder.linear(rows, self.embedded, layer.projection)
        mixed = builder.add(rows, builder.norm(rows, projected, layer.norm), own, layer.scales)
        gated = builder.gated(rows, layer.activation, builder.linear(rows, x, layer.gate), mixed)
        return builder.linear(rows, gated, layer.output)
