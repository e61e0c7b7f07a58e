"""The traversal that most passes share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeAlias

from einlog.ir.expressions import TensorID
from einlog.ir.graph import EinsumGraph
from einlog.ir.nodes import Node, Operation, Simple
from einlog.ir.traverse import rename_tensors

Change: TypeAlias = Callable[[Simple, int], "Simple | TensorID"]
"""Takes a node and a number for its scope, 0 outside loops. Gives a node, or the tensor to read in its place."""


def rewrite_nodes(graph: EinsumGraph, change: Change) -> EinsumGraph:
    """Change every node but the loops themselves, in order."""
    aliases: dict[TensorID, TensorID] = {}
    scopes = 0

    def visit(nodes: Iterable[Node], scope: int) -> tuple[Node, ...]:
        nonlocal scopes
        result: list[Node] = []
        for node in nodes:
            if isinstance(node, Operation):
                changed = change(rename_tensors(node, aliases), scope)
                if isinstance(changed, int):
                    aliases[node.result] = changed
                else:
                    result.append(changed)
                continue
            clauses = []
            for clause in node.clauses:
                scopes += 1
                body = visit(clause.nodes, scopes)
                clauses.append(replace(rename_tensors(replace(clause, nodes=()), aliases), nodes=body))
            result.append(replace(rename_tensors(replace(node, clauses=()), aliases), clauses=tuple(clauses)))
        return tuple(result)

    nodes = visit(graph.nodes, 0)
    outputs = tuple(
        replace(
            o,
            tensor=aliases.get(o.tensor, o.tensor),
            ranges=tuple(r if r is None else aliases.get(r, r) for r in o.ranges),
        )
        for o in graph.outputs
    )
    return replace(graph, nodes=nodes, outputs=outputs)


def output_tensors(graph: EinsumGraph) -> set[TensorID]:
    return {tensor for output in graph.outputs for tensor in (output.tensor, *output.ranges) if tensor is not None}
