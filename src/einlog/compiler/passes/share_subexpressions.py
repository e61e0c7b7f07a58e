"""Common subexpressions: a node equal to an earlier one in scope is read from that one. Random nodes are not shared."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from einlog.compiler.passes.rewriting import rewrite_nodes
from einlog.ir.expressions import TensorID
from einlog.ir.graph import EinsumGraph
from einlog.ir.nodes import Simple
from einlog.ir.traverse import is_random


def share_subexpressions(graph: EinsumGraph) -> EinsumGraph:
    seen: dict[tuple[Hashable, int], TensorID] = {}

    def change(node: Simple, scope: int) -> Simple | TensorID:
        if is_random(node):
            return node
        # An axis hashes without its domain, so the ranges of all domains would collide.
        shape = (replace(node, result=-1), graph.tensors[node.result].domains)
        first = seen.setdefault((shape, scope), seen.get((shape, 0), node.result))
        return node if first == node.result else first

    return rewrite_nodes(graph, change)
