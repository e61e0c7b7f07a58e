"""Relations between steps: facts with a degree of truth each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from einlog.data.columns import Codes
from einlog.data.tensors import Exchange, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import Read, axes_in
from einlog.ir.nodes import Member
from einlog.kernels.accumulate import Runs
from einlog.kernels.context import Context, Registers
from einlog.kernels.frames import Frame, listed, to_tensor
from einlog.kernels.rows import Groups
from einlog.kernels.views import view

Reals: TypeAlias = NDArray[np.float64]


class Graded(Exchange):
    """A relation that has passed the threshold. To any other backend it is its facts, without their `degrees`."""

    __slots__ = ("degrees",)

    def __init__(self, codes: tuple[Codes, ...], degrees: Reals) -> None:
        super().__init__(tuple(range(len(codes))), codes, len(degrees))
        self.degrees = degrees


@dataclass(frozen=True, slots=True)
class Facts:
    """Weighted rows. An axis in `fixed` stands for a constant, which has that code; the rows may have any."""

    keys: Mapping[Axis, Codes]
    weights: Reals
    fixed: Mapping[Axis, int] = field(default_factory=dict)

    @property
    def free(self) -> list[Axis]:
        return [axis for axis in self.keys if axis not in self.fixed]

    def frame(self, context: Context) -> Frame:
        return Frame(dict(self.keys), len(self.weights), values=context.arrays.asarray(self.weights))

    def tensor(self, output: Sequence[Axis], context: Context) -> Tensor:
        if not output:
            return to_tensor(Frame({}, len(self.weights)), output, context)
        return Graded(tuple(self.keys[axis] for axis in output), self.weights)

    def where(self, rows: NDArray[np.bool_]) -> Facts:
        return Facts({axis: column[rows] for axis, column in self.keys.items()}, self.weights[rows], self.fixed)

    def projected(self, axes: Sequence[Axis], combine: np.ufunc) -> Facts:
        """One row for each distinct key of some axes."""
        groups = Groups([self.keys[axis] for axis in axes], len(self.weights))
        weights = combine.reduceat(self.weights[groups.order], groups.starts) if groups.count else self.weights
        return Facts(dict(zip(axes, groups.keys, strict=True)), weights, self.fixed)


def stacked(parts: Sequence[Facts]) -> Facts:
    keys = {axis: np.concatenate([part.keys[axis] for part in parts]) for axis in parts[0].keys}
    return Facts(keys, np.concatenate([part.weights for part in parts]), parts[0].fixed)


def facts_in(frame: Frame, context: Context) -> Facts:
    frame = listed(frame, context)
    weights = np.ones(frame.rows) if frame.values is None else context.arrays.to_numpy(frame.values)
    return Facts(frame.keys, weights.astype(np.float64, copy=False))


def read_facts(read: Read, registers: Registers, context: Context) -> Facts:
    """What a read sees. Only a graded relation has weights: any other entry counts as 1, whatever its value."""
    tensor = registers[read.tensor]
    if not isinstance(tensor, Graded):
        return facts_in(replace(view(read, registers, context), values=None), context)
    weighted = Exchange.of(tensor.codes, context.arrays.asarray(tensor.degrees))
    return facts_in(view(read, {**registers, read.tensor: weighted}, context), context)


class Growing:
    """A recursive relation. A fact keeps the best degree of the round that first derived it, so the rounds end."""

    def __init__(self, member: Member, context: Context) -> None:
        self._read, self._context = Read(member.initial.tensor, axes_in(member.initial)), context
        self._axes, self._known = axes_in(member.initial), Runs(member, context)
        self._parts: list[Facts] = []

    def _facts(self, tensor: Tensor) -> Facts:
        return read_facts(self._read, {self._read.tensor: tensor}, self._context)

    def absorb(self, values: Sequence[Tensor]) -> Tensor:
        fresh = self._facts(self._known.absorb(values))
        if rows := len(fresh.weights):
            best = stacked([self._facts(value) for value in values]).projected(self._axes, np.maximum)
            groups = Groups(list(best.keys.values()), len(best.weights))
            places, _ = groups.find([fresh.keys[axis] for axis in self._axes], rows)
            fresh = Facts(fresh.keys, best.weights[groups.order[places]])
        self._parts.append(fresh)
        return fresh.tensor(self._axes, self._context)

    def total(self) -> Tensor:
        if len(self._parts) > 1:
            self._parts = [stacked(self._parts)]
        return self._parts[0].tensor(self._axes, self._context)

    def count(self) -> int:
        return self._known.count()
