"""Merging a step's attention weights into the one equation that reads them, where the two can then be fused.

Each tensor of a cycle has a clause of its own, and a backend fuses nodes only within a clause.
"""

from __future__ import annotations

from dataclasses import replace

from einlog.compiler.passes.rewriting import output_tensors
from einlog.ir.expressions import TensorID
from einlog.ir.graph import EinsumGraph
from einlog.ir.nodes import Combine, Normalise, Range, Step
from einlog.ir.traverse import all_nodes, references, rename_tensors


def merge_attention(graph: EinsumGraph) -> EinsumGraph:
    if not any(isinstance(node, Step) for node in graph.nodes):
        return graph
    # A range notes how far each member was written, and the reader of the weights is written as far.
    readers = [replace(node, clauses=()) if isinstance(node, Step) else node for node in all_nodes(graph.nodes)]
    read = output_tensors(graph).union(references(tuple(node for node in readers if not isinstance(node, Range))))
    empty = {node.result for node in graph.nodes if isinstance(node, Combine) and not node.operands}
    nodes = list(graph.nodes)
    for place, node in enumerate(nodes):
        if isinstance(node, Step):
            for member, described in enumerate(node.members):
                if described.result not in read and described.initial.tensor in empty:
                    nodes[place] = node = _merged(node, member)
    return replace(graph, nodes=tuple(nodes))


def _merged(step: Step, member: int) -> Step:
    writers = [number for number, clause in enumerate(step.clauses) if clause.member == member]
    uses = [
        (number, place)
        for number, clause in enumerate(step.clauses)
        for place, recall in enumerate(clause.recalls)
        if recall.member == member
    ]
    if len(writers) != 1 or len(uses) != 1:
        return step
    (first,), ((second, place),) = writers, uses
    inner, outer, early, late = step.clauses[first], step.clauses[second], step.schedules[first], step.schedules[second]
    if (
        not any(isinstance(node, Normalise) and node.function == "softmax" for node in inner.nodes)
        or any(lag != 0 for lag in (*early.lags, late.lags[place]))
        or early.offset != late.offset
        or early.steps is not None
        or all(schedule.steps is None for schedule in step.schedules)
    ):
        return step
    names: dict[TensorID, TensorID] = {early.counter: late.counter, outer.recalls[place].tensor: inner.value.tensor}
    recalls = (*inner.recalls, *outer.recalls[:place], *outer.recalls[place + 1 :])
    clauses, schedules = list(step.clauses), list(step.schedules)
    clauses[second] = rename_tensors(replace(outer, recalls=recalls, nodes=inner.nodes + outer.nodes), names)
    schedules[second] = replace(late, lags=(*early.lags, *late.lags[:place], *late.lags[place + 1 :]))
    del clauses[first], schedules[first]
    return replace(step, clauses=tuple(clauses), schedules=tuple(schedules))
