"""The backend for the bytecode of graphical models.

Its tensors are NumPy arrays with an entry in every cell and sizes that the axes state, so a kernel decides all its
reshaping when it is prepared. A cell that no mode reaches holds the semiring's zero.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf
from typing import Any

import numpy as np

from einlog.backends.base import Backend
from einlog.backends.tables.arithmetic import add_along
from einlog.backends.tables.pairs import Pair
from einlog.backends.tables.selectors import axes_of, prepare_selected, shape_of
from einlog.data.tensors import Array, Dense, Tensor
from einlog.ir.expressions import Apply, Expression, Number, Read
from einlog.ir.nodes import Concat, Einsum, Map, Node, Range, Simple
from einlog.ir.statistics import Statistics
from einlog.kernels.context import Context, Kernel, Settings

_FUNCTIONS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "max": np.maximum,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
}


class TableBackend(Backend):
    """Only the compiler of graphical models names it: a router cannot know that a program's tensors are full."""

    name = "tables"
    pairwise = True

    def supports(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> bool:
        return False

    def cost(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> float:
        return inf

    def prepare(self, node: Simple) -> Kernel:
        if isinstance(node, Einsum) and node.guard.required:
            return prepare_selected(node)
        shape, compute = shape_of(node.output), _computation(node)

        def kernel(registers: Any, context: Context) -> Tensor:
            return Dense(compute(registers), shape)

        return kernel


def _computation(node: Simple) -> Callable[[Any], Array]:
    match node:
        case Einsum(operands=(_, _)):
            return _contraction(node)
        case Einsum(operands=(_,)):
            return _elimination(node)
        case Concat():
            return _concatenation(node)
        case Map():
            value = _expression(node.expression)
            return lambda registers: np.asarray(value(registers))
        case Range():
            return lambda registers: None
    raise AssertionError(f"graphical models do not compile to {node}")


def _contraction(node: Einsum) -> Callable[[Any], Array]:
    left, right = node.operands
    axes = axes_of(left) + axes_of(right)
    pair = Pair(axes_of(left), axes_of(right), node.output, dict(zip(axes, shape_of(axes), strict=True)))
    order, semiring = tuple(map(pair.labels.index, node.output)), node.semiring
    return lambda registers: pair(registers[left.tensor].values, registers[right.tensor].values, semiring).transpose(
        order
    )


def _elimination(node: Einsum) -> Callable[[Any], Array]:
    (read,) = node.operands
    kept = [axis for axis in read.terms if axis in node.output]
    dropped = tuple(place for place, axis in enumerate(read.terms) if axis not in kept)
    order = tuple(map(kept.index, node.output))
    if not dropped:
        return lambda registers: np.asarray(registers[read.tensor].values.transpose(order), order="C")
    return lambda registers: add_along(node.semiring, registers[read.tensor].values, dropped).transpose(order)


def _concatenation(node: Concat) -> Callable[[Any], Array]:
    """Pieces are vectors or scalars, after any batch axis. In memory the batch is innermost, as gathers want it."""
    sources = [piece.read.tensor for piece in node.pieces]
    if len(node.output) == 1:
        return lambda registers: np.concatenate([registers[source].values for source in sources], axis=None)
    rows, size = shape_of(node.output)

    def concatenate(registers: Any) -> Array:
        pieces = [registers[source].values.reshape(rows, -1).T for source in sources]
        return np.concatenate(pieces, out=np.empty((size, rows), pieces[0].dtype)).T

    return concatenate


def _expression(expression: Expression) -> Callable[[Any], Array]:
    """Every read has the output's axes, in its order."""
    match expression:
        case Read(tensor):
            return lambda registers: registers[tensor].values
        case Number(number):
            return lambda registers: number
        case Apply(name, arguments):
            function, parts = _FUNCTIONS[name], list(map(_expression, arguments))
            return lambda registers: function(*[part(registers) for part in parts])
    raise AssertionError(f"graphical models do not compile to {expression}")
