"""The values that parameters start from."""

from __future__ import annotations

from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einlog.diagnostics import ProgramError
from einlog.ir.expressions import axes_in
from einlog.ir.graph import EinsumGraph
from einlog.ir.nodes import Einsum, Input
from einlog.ir.symbols import Parameter, Source
from einlog.ir.traverse import all_nodes


def initial_values(source: Source, shape: tuple[int, ...], graph: EinsumGraph, seed: int) -> NDArray[Any]:
    """Each parameter draws from its own stream, so adding one to a program changes no other."""
    assert isinstance(source.data, Parameter)
    generator = np.random.default_rng([seed % 2**64, *source.name.encode()])
    match source.data.initial, source.data.arguments:
        case "glorot", ():
            if len(shape) < 2:
                return np.zeros(shape)
            limit = sqrt(6 / max(1, _fans(source, shape, graph)))
            return generator.uniform(-limit, limit, shape)
        case "normal", ():
            return np.asarray(generator.normal(0, 1, shape))
        case "uniform", ():
            return np.asarray(generator.uniform(0, 1, shape))
        case "normal", (mean, deviation) if deviation >= 0:
            return np.asarray(generator.normal(mean, deviation, shape))
        case "uniform", (low, high) if low <= high:
            return np.asarray(generator.uniform(low, high, shape))
        case "constant", (value,):
            return np.full(shape, value, np.float64)
    raise ProgramError(
        f"{source.name} cannot start as {source.data.initial}({', '.join(map(str, source.data.arguments))})",
        source.span,
        "write normal(mean, deviation), uniform(low, high), a number or an array",
    )


def _fans(source: Source, shape: tuple[int, ...], graph: EinsumGraph) -> int:
    """Fan-in plus fan-out. Axes have no fixed order, so beyond a matrix the first product tells which are which.

    An axis that the product neither sums nor introduces, such as a layer or a head, counts for neither.
    """
    held = {node.result for node in graph.nodes if isinstance(node, Input) and node.source == source.name}
    products = (node for node in all_nodes(graph.nodes) if isinstance(node, Einsum) and len(shape) > 2)
    for node in products:
        for read in (read for read in node.operands if read.tensor in held):
            others = axes_in(*(other for other in node.operands if other is not read))
            sizes = [(term, size) for term, size in zip(read.terms, shape, strict=True) if axes_in(term)]
            if summed := [size for term, size in sizes if term in others and term not in node.output]:
                return prod(summed) + prod(size for term, size in sizes if term not in others)
    return shape[-2] + shape[-1]
