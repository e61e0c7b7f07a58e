"""Solves a linear fixpoint by searching its graph from every lane, each to its end, on all threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from einlog.backends.sparse.carried import find_recursion
from einlog.backends.sparse.crew import Crew, Words, address, fill
from einlog.backends.sparse.graph import Evaluate, Graph, build_graph
from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native import library
from einlog.backends.sparse.scope import Unsuited
from einlog.backends.sparse.storage import Heaps
from einlog.backends.sparse.tensors import Labels, Reached, Tiles
from einlog.data.columns import Codes
from einlog.data.tensors import Tensor
from einlog.diagnostics import RunError
from einlog.ir.labels import label_of
from einlog.ir.nodes import Fixpoint
from einlog.kernels.context import Context, Registers

Fields: TypeAlias = dict[int, NDArray[Any]]
_SIGNS = {"or": 0, "min": 1, "max": -1}
_MOST_NODES = 2**31 - 128


def _grouped(column: Codes, groups: int) -> tuple[Words, Words]:
    """Where each group starts, and the stable order that groups a column of numbers below `groups`."""
    column, starts, order = (
        np.ascontiguousarray(column),
        np.zeros(groups + 2, np.int64),
        np.empty(len(column), np.int64),
    )
    library.call(L.GROUP, address(column), len(column), address(starts), groups, address(order))
    return starts, order


def _inverse(order: Words) -> Words:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse


class _Search:
    """A graph, renumbered: its nodes so that edges lead forwards, and its lanes so that a batch's seeds are near."""

    def __init__(self, graph: Graph, sign: int) -> None:
        self.graph, self.sign, self.nodes = graph, sign, graph.offsets[-1]
        starts, order = _grouped(graph.sources, self.nodes)
        targets, scratch = graph.targets[order], np.empty(2 * self.nodes, np.int64)
        self.ranks = np.full(self.nodes, -1, np.int64)
        library.call(L.RANK, self.nodes, address(starts), address(targets), address(self.ranks), address(scratch))
        seed_nodes = self.ranks[graph.seed_nodes]
        nearest = np.zeros(graph.lane_count, np.int64)
        np.maximum.at(nearest, graph.seed_lanes, seed_nodes)
        lane_order = _grouped(nearest, self.nodes)[1]
        self.lanes, self.lane_ranks = [codes[lane_order] for codes in graph.lanes], _inverse(lane_order)
        seed_lanes = self.lane_ranks[graph.seed_lanes]
        self.batches = graph.lane_count if sign else (graph.lane_count + 63) // 64

        edge_starts, edges = _grouped(self.ranks[graph.sources], self.nodes)
        seed_starts, seeds = _grouped(seed_lanes if sign else seed_lanes >> 6, self.batches)
        self.owners = np.empty(self.nodes, np.int32)
        self.owners[self.ranks] = np.repeat(np.arange(len(graph.states)), np.diff(graph.offsets))
        self.fields: Fields = {
            L.EDGE_STARTS: edge_starts,
            L.EDGE_TARGETS: self.ranks[graph.targets[edges]].astype(np.int32),
            L.SEED_STARTS: seed_starts,
            L.SEED_NODES: seed_nodes[seeds],
            L.OWNERS: self.owners,
            L.UNRANKED: _inverse(self.ranks).astype(np.int32),
            L.TILES: np.zeros((self.batches, L.TILE_SIZE), np.int64),
        }
        self.mask_size = 0
        if graph.weights is not None and graph.seed_values is not None:
            self.fields |= {L.EDGE_DATA: graph.weights[edges] * sign, L.SEED_DATA: graph.seed_values[seeds] * sign}
        else:
            self.fields |= {L.SEED_DATA: 1 << (seed_lanes[seeds] & 63), **self._gates()}
            if self.mask_size:
                self.fields[L.EDGE_DATA] = graph.moves[edges]
        negative = bool(sign and (self.fields[L.EDGE_DATA] < 0).any())
        sizes = {L.NODES: self.nodes, L.BATCHES: self.batches, L.MEMBERS: len(graph.states), L.NEGATIVE: negative}
        self.record = fill(np.zeros(L.SEARCH_SIZE, np.int64), {**self.fields, **sizes})

    def _gates(self) -> Fields:
        gates, places, lanes = [], [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for cells in (cells for of_move in self.graph.cells for cells in of_move):
            at_node = bool(cells.gate.state)
            gates.append((self.mask_size, cells.gate.side if at_node else L.ANYWHERE, -cells.gate.negated))
            places.append(self.mask_size + (self.ranks[cells.nodes] if at_node else cells.nodes))
            lanes.append(self.lane_ranks[cells.lanes])
            self.mask_size += self.nodes if at_node else 1
        all_lanes = np.concatenate(lanes)
        starts, order = _grouped(all_lanes >> 6, self.batches)
        return {
            L.GATES: np.array(gates, np.int64),
            L.GATE_STARTS: np.cumsum([0, *map(len, self.graph.cells)], dtype=np.int64),
            L.CELL_STARTS: starts,
            L.CELLS: np.concatenate(places)[order],
            L.CELL_BITS: 1 << (all_lanes[order] & 63),
        }

    def scratch(self) -> Fields:
        """One searcher's own arrays."""
        nodes = self.nodes + 1
        fields: Fields = {
            L.REACHED: np.empty(nodes, np.int32),
            L.DIRTY: np.zeros(nodes // 64 + 8, np.int64),
            L.DIRTY_MARKS: np.zeros(nodes // 4096 + 8, np.int64),
            L.PLACES: np.zeros(len(self.graph.states) + 8, np.int64),
            L.TALLY: np.zeros(len(self.graph.states) + 8, np.int64),
        }
        if not self.sign:
            return fields | {L.HELD: np.zeros(nodes, np.int64), L.MASKS: np.zeros(self.mask_size, np.int64)}
        return fields | {
            L.HELD: np.full(nodes, np.inf),
            L.QUEUE: np.empty(2 * (nodes + len(self.graph.sources)), np.int64),
            L.PARENTS: np.empty(nodes, np.int32),
            L.STAMPS: np.empty(nodes, np.int32),
        }

    def labels(self, member: int, carried: Sequence[int]) -> Labels:
        states, own = self.graph.states[member], range(*self.graph.offsets[member : member + 2])
        others = (position for position in range(len(carried) + len(states)) if position not in carried)
        return Labels(dict(zip(carried, self.lanes, strict=True)), dict(zip(others, states, strict=True)), own)


def solve_by_search(
    node: Fixpoint, so_far: Sequence[Tensor], registers: Registers, context: Context, evaluate: Evaluate
) -> list[Tensor]:
    additions = {member.semiring.add for member in node.members}
    if len(additions) > 1 or not node.clauses or not all(member.initial.terms for member in node.members):
        raise Unsuited
    sign, recursion = _SIGNS[additions.pop()], find_recursion(node, context)
    # With one lane, or no state, rounds do as well without building a graph.
    if not sign and not (recursion.carried[0] and any(move.before or move.after for move in recursion.moves)):
        raise Unsuited
    with Crew(context, label_of(node)) as crew:
        graph = build_graph(recursion, so_far, bool(sign), registers, context, evaluate)
        nodes, gates = graph.offsets[-1], sum(map(len, graph.cells))
        size = 8.0 * (8 * len(graph.sources) + nodes * (8 + crew.threads * (3 + gates)))
        # Rounds index each relation once, where a graph repeats it for every rule.
        if nodes > _MOST_NODES or (not sign and size > context.settings.memory / 2):
            raise Unsuited
        crew.reserve(size)
        search, heaps = _Search(graph, sign), Heaps(crew)
        scratch = [search.scratch() for _ in range(max(1, min(crew.threads, search.batches)))]
        searchers = [
            fill(np.zeros(L.SEARCHER_SIZE, np.int64), {**fields, L.SEARCH_HEAP: heap})
            for fields, heap in zip(scratch, heaps.records, strict=False)
        ]

        def tally() -> Words:
            return np.asarray(np.sum([fields[L.TALLY] for fields in scratch], axis=0))

        crew.detail = lambda: (
            f"batch {min(crew.control[L.TICKET], search.batches):,} of {search.batches:,}, {tally().sum():,} facts"
        )
        calls = [(address(crew.control), address(search.record), address(searcher)) for searcher in searchers]
        if culprit := max(crew.run(L.RELAX if sign else L.SWEEP, calls)):
            member = node.members[search.owners[culprit - 1]]
            raise RunError(
                f"{member.label} has no fixpoint: going round a cycle keeps improving it",
                member.span,
                "remove the cycle of negative length (positive, under max=), or count steps with an index",
            )
    context.action = f"a search of {nodes:,} nodes and {len(graph.sources):,} edges from {graph.lane_count:,} lanes"
    reached = Reached(search.fields[L.TILES], heaps, sign, np.dtype(context.arrays.dtype) if sign else None)
    return [
        Tiles(reached, search.labels(member, carried), int(entries))
        for (member, carried), entries in zip(enumerate(recursion.carried), tally(), strict=False)
    ]
