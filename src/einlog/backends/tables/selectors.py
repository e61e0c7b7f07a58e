"""Selectors, and einsums through them: a gather for each operand, one product, and a segment reduction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Any, cast

import numpy as np

from einlog.backends.tables.arithmetic import MULTIPLY, add_at
from einlog.data.tensors import Array, Dense, Exchange, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import Read
from einlog.ir.nodes import Einsum
from einlog.ir.semirings import SUM_PRODUCT, Semiring
from einlog.ir.statistics import Statistics
from einlog.kernels.context import Context, Kernel


class Selector(Tensor):
    """The relation that gives each mode one cell of a table with these `extents`, stored as the cell's flat index."""

    home = "tables"

    def __init__(self, targets: Array, extents: tuple[int, ...]) -> None:
        self.targets, self.extents, self._cells = targets, extents, prod(extents)
        first, count = int(targets[0]), len(targets)
        consecutive = targets[-1] - first == count - 1 and bool((targets[1:] > targets[:-1]).all())
        self._run = slice(first, first + count) if consecutive else None
        self._identity = consecutive and count == self._cells

    def count(self) -> int:
        return len(self.targets)

    def exchange(self) -> Exchange:
        columns: Array = np.unravel_index(self.targets, self.extents)
        return Exchange.of((np.arange(self.count()), *columns))

    def statistics(self) -> Statistics:
        shape = (self.count(), *self.extents)
        return Statistics(shape, self.count(), tuple(range(len(shape))), True, self.home)

    def gather(self, cells: Array) -> Array:
        return cells.take(self.targets, 0) if self._run is None else cells[self._run]

    def scatter(self, modes: Array, semiring: Semiring) -> Array:
        if self._identity:
            return modes
        if semiring is not SUM_PRODUCT:
            return add_at(semiring, modes, self.targets, self._cells)
        return np.bincount(self.targets, modes, self._cells) if modes.ndim == 1 else self._matrix @ modes

    @cached_property
    def _matrix(self) -> Any:
        from scipy.sparse import csc_array

        count = self.count()
        return csc_array((np.ones(count), self.targets, np.arange(count + 1)), (self._cells, count)).tocsr()


def axes_of(read: Read) -> tuple[Axis, ...]:
    return cast("tuple[Axis, ...]", read.terms)


def shape_of(axes: Sequence[Axis]) -> tuple[int, ...]:
    return cast("tuple[int, ...]", tuple(axis.size for axis in axes))


def _route(axes: tuple[Axis, ...], selectors: Sequence[Read]) -> tuple[int | None, tuple[Axis, ...], tuple[Axis, ...]]:
    """The selector that reaches some axes (`None` if they hold the modes), the axes that it picks, and the rest."""
    modes = axes_of(selectors[0])[0]
    found, picked = None, (modes,)
    if modes not in axes:
        read = next(read for read in selectors if read.terms[1] in axes)
        found, picked = read.tensor, axes_of(read)[1:]  # type: ignore[assignment]
    return found, picked, tuple(axis for axis in axes if axis not in picked)


def _reader(read: Read, selectors: Sequence[Read]) -> Callable[[Any], Array]:
    """Fetches an operand as (modes, *batch), so that a gather moves whole rows."""
    source, axes = read.tensor, axes_of(read)
    selector, picked, batch = _route(axes, selectors)
    if len(axes) == 1:
        if selector is None:
            return lambda registers: registers[source].values
        return lambda registers: registers[selector].gather(registers[source].values)
    order, shape = tuple(map(axes.index, picked + batch)), (-1, *shape_of(batch))

    def fetch(registers: Any) -> Array:
        cells = registers[source].values.transpose(order).reshape(shape)
        return cells if selector is None else registers[selector].gather(cells)

    return fetch


def prepare_selected(node: Einsum) -> Kernel:
    """The guard holds the selectors, all from one mode axis. Operands may share one more axis, a batch."""
    selectors, semiring = node.guard.required, node.semiring
    first, *others = (_reader(read, selectors) for read in node.operands)
    target, picked, batch = _route(node.output, selectors)
    stored, shape = shape_of(picked + batch), shape_of(node.output)
    order = tuple(map((picked + batch).index, node.output))
    multiply, plain = MULTIPLY[semiring.multiply], len(shape) == 1

    def kernel(registers: Any, context: Context) -> Tensor:
        values = first(registers)
        for other in others:
            values = multiply(values, other(registers))
        if target is not None:
            values = registers[target].scatter(values, semiring)
        return Dense(values if plain else values.reshape(stored).transpose(order), shape)

    return kernel
