"""Cutting a graph in two: what is the same at every step of training, and what is not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from einlog.compiler.passes.remove_dead_code import remove_dead_code
from einlog.ir.axes import Axis
from einlog.ir.expressions import TensorID, axes_in
from einlog.ir.graph import EinsumGraph, Output
from einlog.ir.nodes import Call, Constant, Input, Node, Reindex
from einlog.ir.traverse import all_nodes, inputs_of, is_random, results_of

_HELD = "@"
"""Starts the source of an input that stands for a tensor already computed."""


def held_name(tensor: TensorID) -> str:
    return f"{_HELD}{tensor}"


def held_in(graph: EinsumGraph) -> list[TensorID]:
    return [node.result for node in graph.nodes if isinstance(node, Input) and node.source.startswith(_HELD)]


def reads_any(sources: Collection[str], operators: Collection[str]) -> Callable[[Node], bool]:
    """Tells the nodes that load one of these sources or call one of these operators."""

    def test(node: Node) -> bool:
        if isinstance(node, Input):
            return node.source in sources
        return any(isinstance(inner, Call) and inner.operator in operators for inner in all_nodes([node]))

    return test


def downstream(graph: EinsumGraph, starts: Callable[[Node], bool]) -> set[TensorID]:
    """The results of the nodes that `starts` picks, and of all that depend on those."""
    found: set[TensorID] = set()
    for node in graph.nodes:
        if starts(node) or not found.isdisjoint(inputs_of(node)):
            found.update(results_of(node))
    return found


def steady(graph: EinsumGraph, varies: Callable[[Node], bool]) -> set[TensorID]:
    """The tensors worth computing once. Numbers and sliding windows cost nothing, and later nodes fuse with them."""
    varying = downstream(graph, lambda node: varies(node) or is_random(node))
    return {
        result
        for node in graph.nodes
        for result in results_of(node)
        if result not in varying and not isinstance(node, Constant) and not _slides(node)
    }


def _slides(node: Node) -> bool:
    return isinstance(node, Reindex) and any(len(axes_in(term)) > 1 for term in node.source.terms)


def holding(graph: EinsumGraph, tensors: Collection[TensorID]) -> EinsumGraph:
    """The graph with these tensors as inputs, and without what only they needed."""
    nodes: list[Node] = []
    for node in graph.nodes:
        if not all(result in tensors for result in results_of(node)):
            nodes.append(node)
            continue
        for result in results_of(node):
            axes = tuple(Axis(place, domain=domain) for place, domain in enumerate(graph.tensors[result].domains))
            nodes.append(Input(result, axes, held_name(result), span=node.span, label=node.label))
    return remove_dead_code(replace(graph, nodes=tuple(nodes)))


def computing(graph: EinsumGraph, tensors: Iterable[TensorID]) -> EinsumGraph:
    """The part of a graph that computes these tensors, with an output for each."""
    outputs = tuple(Output(held_name(tensor), tensor, ()) for tensor in tensors)
    return remove_dead_code(replace(graph, outputs=outputs))
