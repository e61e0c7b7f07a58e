"""Virtual indices: a step that is read only at its last positions stores no others."""

from __future__ import annotations

from dataclasses import replace

from einlog.compiler.passes.rewriting import output_tensors
from einlog.ir.expressions import FromEnd, Read
from einlog.ir.graph import EinsumGraph
from einlog.ir.nodes import Operation, Range, Step
from einlog.ir.traverse import all_nodes, walk


def _kept(step: Step, graph: EinsumGraph) -> int | None:
    positions = {member.result: position for member, position in zip(step.members, step.positions, strict=True)}
    if not positions.keys().isdisjoint(output_tensors(graph)) or any(
        None in schedule.lags for schedule in step.schedules
    ):
        return None
    # A range needs only the last position, which is always kept.
    readers = [
        node
        if isinstance(node, Operation)
        else replace(node, clauses=tuple(replace(c, nodes=()) for c in node.clauses))
        for node in all_nodes(graph.nodes)
        if not isinstance(node, Range)
        or node.output[0].domain != graph.tensors[step.members[0].result].domains[step.positions[0]]
    ]
    terms = [
        part.terms[positions[part.tensor]]
        for part in walk(tuple(readers))
        if isinstance(part, Read) and part.tensor in positions
    ]
    offsets = [-term.offset for term in terms if isinstance(term, FromEnd)]
    return max(offsets, default=1) if len(offsets) == len(terms) else None


def forget_steps(graph: EinsumGraph) -> EinsumGraph:
    nodes = tuple(
        replace(node, keep=_kept(node, graph))
        if isinstance(node, Step) and node.virtual and node.direction > 0
        else node
        for node in graph.nodes
    )
    return replace(graph, nodes=nodes)
