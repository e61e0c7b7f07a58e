"""Guessing the statistics of a node's results from those of its inputs, taking keys to be spread evenly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import exp, log, prod

from einlog.ir import nodes
from einlog.ir.axes import Axis
from einlog.ir.expressions import Apply, EntryRule, Expression, Guard, Read, axes_in
from einlog.ir.graph import TensorType
from einlog.ir.statistics import Statistics
from einlog.ir.traverse import walk

_UNKNOWN_SIZE = 1000
_FIXPOINT_GROWTH = 30


class Estimator:
    """`sizes` gives each domain's size, where binding fixed one."""

    def __init__(self, types: Mapping[int, TensorType], sizes: Mapping[str, int | None]) -> None:
        self.types, self.sizes = types, sizes

    def operation(self, node: nodes.Simple, known: Mapping[int, Statistics]) -> Statistics:
        reads = [part for part in walk(node) if isinstance(part, Read)]
        seen: dict[Axis, int] = {}
        keyed = {computed.axis for computed in node.computed} if isinstance(node, nodes.Einsum) else set()
        negated = node.guard.negated if isinstance(node, nodes.Einsum | nodes.Map) else ()
        for read in reads:
            for position, term in enumerate(read.terms):
                if isinstance(term, Axis):
                    seen[term] = max(seen.get(term, 0), known[read.tensor].shape[position])
                    keyed.update([term] if position in known[read.tensor].keyed and read not in negated else [])
        largest = max((size for read in reads for size in known[read.tensor].shape), default=_UNKNOWN_SIZE)
        shape = tuple(self.sizes.get(axis.domain) or seen.get(axis, largest) for axis in node.output)
        cells = prod(map(float, shape))
        match node:
            case nodes.Einsum():
                entries = self._matches((*node.operands, *node.guard.required), node.guard, seen, known)
            case nodes.Map():
                guarded = prod(known[read.tensor].density for read in node.guard.required)
                entries = cells * _density(node.expression, known) * guarded
            case nodes.Combine():
                entries = sum(known[read.tensor].entries for read in node.operands)
                keyed.update(() if node.operands else node.output)
            case nodes.Choose() | nodes.Keys() | nodes.Call():
                entries = known[reads[-1].tensor].entries
                keyed.update(node.output if self.types[node.result].boolean else ())
            case _:
                entries = cells * min((known[read.tensor].density for read in reads), default=1.0)
        entries, boolean = min(entries, cells), self.types[node.result].boolean
        positions = tuple(place for place, axis in enumerate(node.output) if axis in keyed)
        if entries == cells and not boolean:
            positions = ()
        return Statistics(shape, entries, positions, boolean, "sparse" if positions else "dense")

    @staticmethod
    def _matches(
        reads: Sequence[Read], guard: Guard, sizes: Mapping[Axis, int], known: Mapping[int, Statistics]
    ) -> float:
        """The size of a join, before projection. It is worked out in logarithms, as it may be astronomical."""
        densities = [known[read.tensor].density for read in reads]
        if not all(densities):
            return 0.0
        size = sum(log(max(1, sizes[axis])) for axis in axes_in(*reads)) + sum(map(log, densities))
        for condition in guard.conditions:
            equal = getattr(condition, "function", "") == "=="
            size -= log(max([2, *(sizes.get(axis, 2) for axis in axes_in(condition))]) if equal else 2)
        return exp(min(size, 600))

    def member(self, loop: nodes.Loop, member: nodes.Member, known: Mapping[int, Statistics]) -> Statistics:
        """A member at the loop's end. It is as sparse as it starts or, if it starts empty, as what the loop reads."""
        initial, described = known[member.initial.tensor], self.types[member.result]
        shape = tuple(
            self.sizes.get(d) or max(size, _UNKNOWN_SIZE)
            for d, size in zip(described.domains, initial.shape, strict=True)
        )
        cells = prod(map(float, shape))
        if isinstance(loop, nodes.Step) or not (isinstance(loop, nodes.Fixpoint) and loop.accumulate):
            if cells < 2**24 or not initial.keyed:
                return Statistics(shape, cells, (), described.boolean)
        entries = min(cells, _FIXPOINT_GROWTH * max(initial.entries, 1.0))
        return Statistics(shape, entries, tuple(range(len(shape))), described.boolean, "sparse")

    def recall(self, loop: nodes.Loop, recall: nodes.Recall, member: Statistics) -> Statistics:
        if isinstance(loop, nodes.Fixpoint):
            return Statistics(
                member.shape, member.entries / (10 if recall.delta else 1), member.keyed, member.boolean, member.home
            )
        step = loop.positions[recall.member]
        shape = member.shape[:step] + member.shape[step + 1 :]
        keyed = tuple(position - (position > step) for position in member.keyed if position != step)
        return Statistics(shape, member.entries / max(1, member.shape[step]), keyed, member.boolean, member.home)


def _density(expression: Expression, known: Mapping[int, Statistics]) -> float:
    if isinstance(expression, Read):
        return known[expression.tensor].density
    if not isinstance(expression, Apply) or expression.rule is EntryRule.FILL:
        return 1.0
    parts = [_density(argument, known) for argument in expression.arguments]
    return prod(parts) if expression.rule is EntryRule.INTERSECT else min(1.0, sum(parts))
