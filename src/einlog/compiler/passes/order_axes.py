"""Axis order: number each node's axes from 0, output first, so that equal computations become equal nodes."""

from __future__ import annotations

from einlog.compiler.passes.rewriting import rewrite_nodes
from einlog.ir.axes import Axis
from einlog.ir.graph import EinsumGraph
from einlog.ir.nodes import Simple
from einlog.ir.traverse import rename_axes, walk


def order_axes(graph: EinsumGraph) -> EinsumGraph:
    def change(node: Simple, scope: int) -> Simple:
        axes = dict.fromkeys(part for part in walk(node) if type(part) is Axis)
        return rename_axes(node, {a: Axis(number, a.type, a.size, a.domain, a.name) for number, a in enumerate(axes)})

    return rewrite_nodes(graph, change)
