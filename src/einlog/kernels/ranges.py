"""The values that a variable ranges over: whole domains, and the windows of index functions."""

from __future__ import annotations

from dataclasses import replace
from math import prod

import numpy as np

from einlog.data.columns import Codes
from einlog.data.dictionaries import Dictionary, Mask, Positions
from einlog.data.tensors import Dense, Exchange, Tensor
from einlog.diagnostics import RunError
from einlog.ir.axes import Axis
from einlog.ir.expressions import FromEnd, Held, KeyCall, Literal, Read, axes_in
from einlog.ir.linear import slope, solve
from einlog.ir.nodes import Range, Window
from einlog.ir.traverse import rename_axes, walk
from einlog.kernels.context import Context, Registers
from einlog.kernels.frames import listed
from einlog.kernels.keys import constant, evaluate
from einlog.kernels.lookup import holds
from einlog.kernels.views import stand_in, view

_SEARCH = 2**24
_CELLS_AT_ONCE = 2**20
_INEQUALITIES = {">=": (1, 0), ">": (1, 1), "<=": (-1, 0), "<": (-1, 1)}


def codes_of(read: Read, registers: Registers, context: Context) -> Codes:
    """The codes that a relation on one axis holds, in order."""
    (column,) = listed(view(read, registers, context), context).keys.values()
    return np.sort(column)


def _extent(tensor: Tensor, position: int) -> int:
    """One more than the last code with an entry at that position."""
    if not isinstance(tensor, Dense):
        return max((part.statistics().shape[position] for part in tensor.chunks() if part.count()), default=0)
    if not tensor.count():
        return 0
    if tensor.mask is None or tensor.mask.shape[position] == 1:
        return tensor.shape[position]
    others = tuple(place for place in range(len(tensor.shape)) if place != position)
    return int(np.flatnonzero(tensor.mask.any(others))[-1]) + 1


def domain_range(node: Range, registers: Registers, context: Context) -> Tensor:
    (axis,) = node.output
    domain = context.domains[axis.domain]
    if domain.size is not None:
        return Dense(None, (domain.size,))
    if not isinstance(domain, Positions) or domain.signed:
        raise RunError(
            f"{axis.name} ranges over all of an axis on which rules compute keys, which has no fixed domain",
            fix=f"bind {axis.name} with a relation, or declare the axis's domain with `output`",
        )
    extents = [_extent(registers[read.tensor], read.terms.index(axis)) for read in node.written]
    return Dense(None, (max([domain.least, *extents]),))


def positions_in(domain: Dictionary, positions: Codes) -> Codes:
    """The codes of positions that something writes."""
    codes, found = domain.add(positions)
    if not found.all():
        raise RunError(
            f"position {positions[~found][0]} is outside {domain.describe()}",
            fix="bound it with an `if`, or read the other tensor through an index function",
        )
    return codes


def window(node: Window, registers: Registers, context: Context) -> Tensor:
    (axis,) = node.output
    others = {axes_in(read)[0]: codes_of(read, registers, context) for read in node.others}
    scratch = replace(context, domains={**context.domains, "": Positions("", None, signed=True)}, memo=None)
    free = replace(axis, domain="")
    search = _Search(node, free, others, registers, scratch)
    domain, interval = context.domains[axis.domain], search.as_interval()
    if interval is None:
        inverted = search.by_inverting()
        positions = search.by_counting() if inverted is None else inverted
    elif not interval.start and type(domain) is Positions and len(interval) <= (domain.size or len(interval)):
        return Dense(None, (len(interval),))
    else:
        context.reserve(40.0 * len(interval), f"the range of {axis.name}")
        positions = np.arange(interval.start, interval.stop)
    codes = np.sort(positions_in(domain, positions))
    if not len(codes) or (codes[0] == 0 and codes[-1] == len(codes) - 1):
        return Dense(None, (len(codes),))
    if codes[0] < 0 or codes[-1] > 2 * len(codes) + 16:
        return Exchange.of((codes,))
    mask = np.zeros(codes[-1] + 1, np.bool_)
    mask[codes] = True
    return Dense(None, mask.shape, mask)


class _Search:
    """Finds a window's positions, with its axis standing for any integer."""

    def __init__(
        self, node: Window, axis: Axis, others: dict[Axis, Codes], registers: Registers, context: Context
    ) -> None:
        self.bounds, self.conditions = rename_axes((node.bounds, node.conditions), {node.output[0]: axis})
        self.axis, self.others, self.registers, self.context = axis, others, registers, context

    def _valid(self, positions: Codes) -> Mask:
        step = max(1, _CELLS_AT_ONCE // max(1, prod(map(len, self.others.values()))))
        starts = range(0, max(1, len(positions)), step)
        return np.concatenate([self._valid_part(positions[start : start + step]) for start in starts])

    def _valid_part(self, positions: Codes) -> Mask:
        grid = dict(zip((self.axis, *self.others), np.ix_(positions, *self.others.values()), strict=True))
        outcomes = [
            holds(Read(bound.range.tensor, (bound.index,)), grid, self.registers, self.context) for bound in self.bounds
        ]
        outcomes += [evaluate(condition, grid, self.registers, self.context) for condition in self.conditions]
        valid = np.ones(len(positions), np.bool_)
        for outcome in outcomes:
            truths = outcome.keys if outcome.faults is None else outcome.keys & ~outcome.faults
            valid &= truths.all(tuple(range(1, truths.ndim)))
        return valid

    def as_interval(self) -> range | None:
        """The positions, without listing them, if linear inequalities decide them."""
        inequalities = list(self.conditions)
        for bound in self.bounds:
            extent = self.registers[bound.range.tensor]
            if (
                type(extent) is not Dense
                or extent.mask is not None
                or type(self.context.domain(bound.range.tensor, 0)) is not Positions
            ):
                return None
            inequalities += [
                KeyCall(">=", (bound.index, Literal(0))),
                KeyCall("<", (bound.index, Literal(extent.shape[0]))),
            ]
        low, stops = 0, []
        for inequality in inequalities:
            if not isinstance(inequality, KeyCall) or inequality.function not in _INEQUALITIES:
                return None
            sign, slack = _INEQUALITIES[inequality.function]
            difference = KeyCall("-", inequality.arguments)
            if (corner := self._hardest(difference, sign)) is None:
                return None
            start = evaluate(difference, corner, self.registers, self.context)
            if not (rise := slope(difference, self.axis)) or start.faults is not None or start.keys.dtype.kind != "i":
                return None
            rise, offset = sign * rise, sign * int(start.keys) - slack  # It holds where rise * x + offset >= 0.
            if rise > 0:
                low = max(low, -(offset // rise))
            else:
                stops.append(offset // -rise + 1)
        return range(low, max(low, min(stops))) if stops else None

    def _hardest(self, difference: KeyCall, sign: int) -> dict[Axis, Codes] | None:
        """This axis at 0, and each other at the end of its range where `sign * difference` is least."""
        corner = {self.axis: np.zeros((), np.int64)}
        for axis in axes_in(difference):
            if axis != self.axis:
                rise, codes = slope(difference, axis), self.others[axis]
                if rise is None or not len(codes) or type(self.context.domains[axis.domain]) is not Positions:
                    return None
                corner[axis] = np.asarray(codes[0 if sign * rise > 0 else -1])
        return corner

    def by_inverting(self) -> Codes | None:
        """Solve the linear index with the smallest range."""
        if not all(map(len, self.others.values())):
            return np.zeros(0, np.int64)
        for bound in sorted(self.bounds, key=lambda bound: self.registers[bound.range.tensor].count()):
            key = stand_in(0, axes_in(bound.range)[0].domain)
            domain = self.context.domains[key.domain]
            if domain.kind == "string":
                raise RunError(f"an index function reads {domain.describe()}, whose keys are strings")
            if (inverse := solve(bound.index, self.axis, key)) is not None:
                codes = {axis: column[:1] for axis, column in self.others.items()}
                outcome = evaluate(
                    inverse,
                    codes | {key: codes_of(bound.range, self.registers, self.context)},
                    self.registers,
                    self.context,
                )
                positions = np.unique(outcome.keys[outcome.keys >= 0].astype(np.int64))
                return positions[self._valid(positions)]
        return None

    def by_counting(self) -> Codes:
        """Count up from 0, past every constant and size involved, until a long stretch has no valid position."""
        parts = [part for part in walk((self.bounds, self.conditions)) if isinstance(part, Literal | Held | FromEnd)]
        keys = [constant(part, self.registers, self.context) for part in parts]
        reach = sum(abs(int(key)) for key in keys if not isinstance(key, str) and abs(key) < 2**40)
        reach += sum(self.registers[bound.range.tensor].statistics().shape[0] for bound in self.bounds)
        count = 2 * reach + 64
        while True:
            self.context.reserve(40.0 * count, f"the range of {self.axis.name}")
            positions = np.flatnonzero(self._valid(np.arange(count)))
            if not len(positions) or positions[-1] < count // 2:
                return positions
            if count > max(_SEARCH, 4 * reach):
                name = self.axis.name
                raise RunError(
                    f"the reads of {name} stay in range without end", fix=f"bound it, as in `if {name} < 10`"
                )
            count *= 4
