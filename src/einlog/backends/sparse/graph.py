"""Builds the graph that a linear recursion searches: its lanes, nodes, edges, seeds and gates, all numbered."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from einlog.backends.sparse.carried import Gate, Move, Recursion
from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.numbering import Numbering
from einlog.backends.sparse.scope import Unsuited, listed, positive_reads
from einlog.data.columns import Codes
from einlog.data.dictionaries import Positions
from einlog.data.tensors import Exchange, Tensor
from einlog.diagnostics import RunError
from einlog.ir.axes import Axis
from einlog.ir.expressions import Read, axes_in
from einlog.ir.graph import TensorType
from einlog.ir.nodes import Einsum
from einlog.ir.semirings import BOOLEAN
from einlog.kernels.context import Context, Registers

Evaluate: TypeAlias = Callable[[Einsum, Registers, Context], Tensor]
Reals: TypeAlias = NDArray[np.float64]

_EDGES_AN_ENTRY, _EDGES_ANYWAY, _BYTES_AN_EDGE = 8, 1 << 18, 256
_LANE, _NODE = Axis(2**31, domain="the lanes"), Axis(2**31 + 1, domain="the nodes")
_FIRST, _SECOND = -10, -11


@dataclass(frozen=True, slots=True)
class Cells:
    """The lanes and nodes that a gate lists. One that looks at no node has them all 0."""

    gate: Gate
    lanes: Codes
    nodes: Codes


@dataclass(frozen=True, slots=True)
class Graph:
    """Nodes are numbered member by member, from `offsets`. `lanes` and `states` hold the codes of the numbers."""

    lanes: tuple[Codes, ...]
    lane_count: int
    states: list[tuple[Codes, ...]]
    offsets: list[int]
    sources: Codes
    targets: Codes
    moves: Codes
    weights: Reals | None
    seed_lanes: Codes
    seed_nodes: Codes
    seed_values: Reals | None
    cells: list[list[Cells]]


def _values(tables: Sequence[Exchange], context: Context) -> Reals:
    """The tables' values end to end, where a relation's are 0. Values that no sum can overflow are all it takes."""
    if any(table.values is not None and not isinstance(table.values, np.ndarray) for table in tables):
        raise Unsuited
    values = np.concatenate([np.zeros(t.rows) if t.values is None else t.values for t in tables], dtype=np.float64)
    if not (np.abs(values) < float(np.finfo(context.arrays.dtype).max) / 2**40).all():
        raise Unsuited
    return values


class _Builder:
    def __init__(self, registers: Registers, context: Context, evaluate: Evaluate, seeds: int) -> None:
        self.registers, self.context, self.evaluate, self.seeds = registers, context, evaluate, seeds

    def table(self, node: Einsum, *extra: tuple[Exchange, tuple[Axis, ...]]) -> Exchange:
        """The entries of an einsum, with some further operands, unless they are far more than its inputs.

        It is evaluated for states that may never be reached, so a fault here is no fault of the program's.
        """
        context, registers, types = self.context, dict(self.registers), {}
        for tensor, (table, axes) in zip((_FIRST, _SECOND), extra, strict=False):
            registers[tensor], types[tensor] = table, TensorType(tuple(axis.domain for axis in axes), True)
            node = replace(node, operands=(*node.operands, Read(tensor, axes)))
        inputs = self.seeds + sum(registers[read.tensor].count() for read in positive_reads(node))
        limit = _EDGES_ANYWAY + _EDGES_AN_ENTRY * inputs
        numbers = {axis.domain: Positions(axis.domain, None) for axis in (_LANE, _NODE)}
        bounded = replace(
            context,
            settings=replace(context.settings, memory=min(context.settings.memory, _BYTES_AN_EDGE * limit)),
            types=ChainMap(types, context.types),  # type: ignore[arg-type]
            domains=ChainMap(numbers, context.domains),  # type: ignore[arg-type]
        )
        try:
            result = self.evaluate(node, registers, bounded)
            if result.count() > limit:
                raise Unsuited
            return listed(result, bounded)
        except RunError:
            raise Unsuited from None

    def edges(self, move: Move) -> Exchange:
        """A state that the clause passes on untouched ranges over its whole domain."""
        node, guard = move.edges, move.edges.guard
        needed = axes_in(*node.output, *guard.negated, *guard.conditions, *(part.key for part in node.computed))
        bound = {*axes_in(*positive_reads(node)), *(part.axis for part in node.computed)}
        loose = [axis for axis in needed if axis not in bound]
        if node.semiring.multiply == "*" and not all(self.context.types[read.tensor].boolean for read in node.operands):
            raise Unsuited
        if not loose:
            table = self.table(node)
        else:
            size = self.context.domains[loose[0].domain].size
            if len(loose) > 1 or size is None or size > _EDGES_ANYWAY + _EDGES_AN_ENTRY * self.seeds:
                raise Unsuited
            table = self.table(node, (Exchange.of((np.arange(size),)), (loose[0],)))
        return table if node.semiring.multiply == "+" else Exchange(table.keyed, table.codes, table.rows)

    def cells(self, gate: Gate, lanes: Numbering, nodes: Numbering, offset: int) -> Cells:
        """A read of just the lane and the state is looked up, and anything else joined with the lanes and nodes."""
        if gate.state and [Counter(read.terms) for read in gate.reads] == [Counter((*gate.lanes, *gate.state))]:
            [read], found = gate.reads, []
            if self.registers[read.tensor].count() > _EDGES_ANYWAY + _EDGES_AN_ENTRY * (self.seeds + nodes.count):
                raise Unsuited  # Rounds read a dense filter as bit rows, without unpacking it.
            table = listed(self.registers[read.tensor], self.context)
            for numbering, axes in ((lanes, gate.lanes), (nodes, gate.state)):
                found.append(numbering.find([table.codes[read.terms.index(axis)] for axis in axes], table.rows))
            known = found[0][1] & found[1][1]
            return Cells(gate, found[0][0][known], found[1][0][known] + offset)
        extra = [(Exchange.of((np.arange(lanes.count), *lanes.keys)), (_LANE, *gate.lanes))]
        if gate.state:
            extra.append((Exchange.of((np.arange(nodes.count), *nodes.keys)), (_NODE, *gate.state)))
        table = self.table(Einsum(_FIRST, (_LANE, _NODE)[: len(extra)], BOOLEAN, gate.reads), *extra)
        return Cells(gate, table.codes[0], table.codes[1] + offset if gate.state else np.zeros(table.rows, np.int64))


def build_graph(
    recursion: Recursion,
    so_far: Sequence[Tensor],
    weighted: bool,
    registers: Registers,
    context: Context,
    evaluate: Evaluate,
) -> Graph:
    if _BYTES_AN_EDGE * sum(tensor.count() for tensor in so_far) > 2 * context.settings.memory:
        raise Unsuited
    moves, seeds = recursion.moves, [listed(tensor, context) for tensor in so_far]
    builder = _Builder(registers, context, evaluate, sum(table.rows for table in seeds))
    edges, rows = [], builder.seeds
    for move in moves:
        edges.append(builder.edges(move))
        rows += edges[-1].rows
        if _BYTES_AN_EDGE * rows > 2 * context.settings.memory:
            raise Unsuited
    lanes = Numbering(
        [
            ([table.codes[at] for at in carried], table.rows)
            for table, carried in zip(seeds, recursion.carried, strict=True)
        ]
    )
    # Each member's states come from its seeds, and from both ends of the edges. `ends` says where each part goes.
    parts = [
        [([codes for at, codes in enumerate(table.codes) if at not in carried], table.rows)]
        for table, carried in zip(seeds, recursion.carried, strict=True)
    ]
    ends = []
    for move, table in zip(moves, edges, strict=True):
        for member, axes in ((move.source, move.before), (move.target, move.after)):
            ends.append((member, len(parts[member])))
            parts[member].append(([table.codes[move.edges.output.index(axis)] for axis in axes], table.rows))
    states = [Numbering(tables) for tables in parts]
    numbers = [numbering.numbers for numbering in states]
    offsets = [0, *np.cumsum([numbering.count for numbering in states]).tolist()]
    sources, targets = (
        np.concatenate([numbers[member][part] + offsets[member] for member, part in ends[side::2]]) for side in (0, 1)
    )

    def cells(move: Move, gate: Gate) -> Cells:
        member = move.source if gate.side == L.AT_SOURCE else move.target
        return builder.cells(gate, lanes, states[member], offsets[member])

    return Graph(
        lanes=lanes.keys,
        lane_count=lanes.count,
        states=[numbering.keys for numbering in states],
        offsets=offsets,
        sources=sources,
        targets=targets,
        moves=np.repeat(np.arange(len(moves)), [table.rows for table in edges]),
        weights=_values(edges, context) if weighted else None,
        seed_lanes=np.concatenate(lanes.numbers),
        seed_nodes=np.concatenate([each[0] + offset for each, offset in zip(numbers, offsets, strict=False)]),
        seed_values=_values(seeds, context) if weighted else None,
        cells=[[cells(move, gate) for gate in move.gates] for move in moves],
    )
