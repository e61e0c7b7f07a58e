"""The sparse backend, and when it leaves NumPy for the tuned path.

The tuned path's modules are imported only once it is chosen, so that a small program never pays for them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from einlog.backends.base import Accumulator, Backend
from einlog.data.tensors import Dense, Exchange, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import axes_in
from einlog.ir.nodes import Combine, Einsum, Fixpoint, Member, Node, Simple
from einlog.ir.semirings import BOOLEAN, SUM_PRODUCT
from einlog.ir.statistics import Statistics
from einlog.ir.traverse import inputs_of, results_of
from einlog.kernels import general
from einlog.kernels.accumulate import Runs
from einlog.kernels.bands import find_bands
from einlog.kernels.context import Context, Kernel, OverBudget, Registers, Settings

_SECONDS_A_CALL = 1e-4
_SECONDS_AN_ENTRY = 3e-8
_BYTES_A_KEY = 24
_TINY = 16
"""A node with no more entries than this in all its inputs is not worth a decision."""
_FEW_ROUNDS = 8


class _Patience(NamedTuple):
    """What NumPy is given before the tuned path takes over: bytes for one step, and a fixpoint's entries and time."""

    memory: int
    entries: int
    seconds: float


_ONCE_LOADED = _Patience(4 << 20, 500, 0.002)
_BEFORE_LOADING = _Patience(32 << 20, 20_000, 0.04)
_BEFORE_COMPILING = _Patience(512 << 20, 4_000_000, 2.0)


def _patience(context: Context) -> _Patience:
    from einlog.backends.sparse.native import library

    if library.is_loaded():
        return _ONCE_LOADED
    if _Patience not in context.shared:
        context.shared[_Patience] = _BEFORE_LOADING if library.is_cached() else _BEFORE_COMPILING
    patience: _Patience = context.shared[_Patience]
    return patience


def _forced(context: Context) -> bool | None:
    """The option `tuned` takes the tuned path wherever it can go, or nowhere."""
    return dict(context.settings.backend_options).get("tuned")


def _is_compressed(tensor: Tensor) -> bool:
    return tensor.home == "sparse" and type(tensor) is not Exchange


def _joins_on_band(node: Einsum) -> bool:
    """Whether computed bounds link some atoms. NumPy searches for such pairs, where the kernels would test them all."""
    atoms = [set(axes_in(read)) for read in (*node.operands, *node.guard.required)]
    linking = [part for part in node.guard.conditions if not any(atom.issuperset(axes_in(part)) for atom in atoms)]
    return any(
        not all(isinstance(side, Axis) for side in limit.condition.arguments)
        for band in find_bands(linking)
        for limit in band.limits
    )


class _Choice:
    """A kernel that first tries NumPy, within a budget. Going over it is the sign of large work, however skewed.

    The budget grows with the inputs: a join that is hardly larger than they are costs less than indexing them would.
    """

    def __init__(self, node: Einsum | Combine) -> None:
        self.node, self.general, self.inputs = node, general.prepare(node), inputs_of(node)
        self.banded = isinstance(node, Einsum) and _joins_on_band(node)

    def __call__(self, registers: Registers, context: Context) -> Tensor:
        forced = _forced(context)
        if forced is None:
            tensors = [registers[tensor] for tensor in self.inputs]
            if all(type(tensor) is Dense for tensor in tensors):
                return self.general(registers, context)
            packed = sum(tensor.count() for tensor in tensors if _is_compressed(tensor))
            plain = [tensor for tensor in tensors if not _is_compressed(tensor)]
            if packed <= (entries := sum(tensor.count() for tensor in plain)):
                if entries <= _TINY or not self._may_gain(context):
                    return self.general(registers, context)
                with suppress(OverBudget):
                    return self._trial(plain, registers, context)
            if self.banded:
                with suppress(OverBudget):
                    return self.general(registers, context)
        if forced is not False:
            from einlog.backends.sparse.einsums import attempt

            if (tuned := attempt(self.node, registers, context)) is not None:
                return tuned
        return self.general(registers, context)

    def _may_gain(self, context: Context) -> bool:
        """Whether the tuned path has a kernel for the node. A caller who repeats a run has NumPy's joins remembered."""
        node = self.node
        counts = isinstance(node, Einsum) and node.semiring == SUM_PRODUCT and len(node.output) <= 1
        counts = counts and all(context.types[read.tensor].boolean for read in node.operands)
        return context.memo is None and (node.semiring == BOOLEAN or counts)

    def _trial(self, plain: Sequence[Tensor], registers: Registers, context: Context) -> Tensor:
        tables = (tensor for tensor in plain if type(tensor) is Exchange)
        memory = _patience(context).memory + sum(_BYTES_A_KEY * (3 + table.rank) * table.rows for table in tables)
        trial = replace(context, settings=replace(context.settings, memory=min(context.settings.memory, memory)))
        result = self.general(registers, trial)
        context.action = trial.action
        return result


class _Deferred:
    """An accumulator that leaves a relation's first value as it is, since the tuned path may take over at once."""

    def __init__(self, member: Member, context: Context) -> None:
        self._runs, self._fresh = Runs(member, context), member.semiring == BOOLEAN
        self._first: Tensor | None = None

    def absorb(self, values: Sequence[Tensor]) -> Tensor:
        fresh, self._fresh = self._fresh, False
        if fresh and len(values) == 1 and values[0].home == "sparse" and values[0].statistics().boolean:
            self._first = values[0]
            return values[0]
        if self._first is not None:
            self._runs.absorb([self._first])
            self._first = None
        return self._runs.absorb(values)

    def total(self) -> Tensor:
        return self._runs.total() if self._first is None else self._first

    def count(self) -> int:
        return self._runs.count() if self._first is None else self._first.count()


def _evaluate(node: Einsum, registers: Registers, context: Context) -> Tensor:
    return _Choice(node)(registers, context)


class SparseBackend(Backend):
    """Runs every node. Large Boolean joins, and Boolean and path fixpoints, go to compiled kernels."""

    name = "sparse"

    def supports(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> bool:
        return True

    def cost(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> float:
        tensors = (*inputs_of(node), *results_of(node))
        return _SECONDS_A_CALL + _SECONDS_AN_ENTRY * sum(statistics[id].entries for id in tensors if id in statistics)

    def prepare(self, node: Simple) -> Kernel:
        return _Choice(node) if isinstance(node, Einsum | Combine) else general.prepare(node)

    def accumulator(self, member: Member, context: Context) -> Accumulator:
        return _Deferred(member, context)

    def solve(
        self, node: Fixpoint, registers: Registers, context: Context, so_far: Sequence[Accumulator], seconds: float
    ) -> Sequence[Tensor] | None:
        forced, name = _forced(context), (SparseBackend, id(node))
        if name not in context.shared:
            context.shared[name] = inputs_of(node)
        inputs = context.shared[name]
        if forced is False or inputs is None:
            return None
        if forced is None:
            patience = _patience(context)
            entries = sum(part.count() for part in so_far) + sum(registers[tensor].count() for tensor in inputs)
            rounds = context.shared[name, "rounds"] = context.shared.get((name, "rounds"), 0) + 1
            # A few rounds on a few entries are only ever slow for imports, or on a busy machine.
            slow = seconds >= patience.seconds and (rounds > _FEW_ROUNDS or entries >= _ONCE_LOADED.entries)
            if entries < patience.entries and not slow:
                return None

        from einlog.backends.sparse.fixpoints import solve_by_rounds
        from einlog.backends.sparse.scope import Unsuited
        from einlog.backends.sparse.search import solve_by_search

        totals = [member.total() for member in so_far]
        with suppress(Unsuited):
            return solve_by_search(node, totals, registers, context, _evaluate)
        with suppress(Unsuited):
            return solve_by_rounds(node, totals, registers, context)
        context.shared[name] = None
        return None
