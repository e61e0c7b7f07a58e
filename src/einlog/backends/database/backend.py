"""The two backends. Nothing here imports an engine until a kernel runs."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from einlog.backends.base import Accumulator, Backend, Declined
from einlog.backends.database.accumulate import Parts
from einlog.backends.database.costs import DUCKDB_RATES, SPARK_RATES
from einlog.backends.database.engine import Engine
from einlog.backends.database.hybrid import key_axes, run_hybrid
from einlog.backends.database.inputs import ParquetInput, StreamedListing
from einlog.backends.database.keys import TRANSLATED
from einlog.backends.database.steps import is_exact, needs_arrays, run_einsum, run_union
from einlog.backends.database.store import Store
from einlog.backends.database.tables import Table
from einlog.data.columns import Codes
from einlog.data.tensors import Tensor
from einlog.ir.expressions import KeyCall, axes_in
from einlog.ir.nodes import Combine, Einsum, Fixpoint, Member, Node, Simple
from einlog.ir.semirings import Semiring
from einlog.ir.statistics import Statistics
from einlog.ir.traverse import walk
from einlog.kernels.context import Context, Kernel, OverBudget, Registers, Settings

_MOST_TABLES = 64


def translates(node: Node) -> bool:
    """Whether a node has a query, as far as can be told without its domains."""
    if isinstance(node, Einsum):
        parts = walk((node.guard, node.computed))
        known = all(part.function in TRANSLATED for part in parts if isinstance(part, KeyCall))
        return known and len(node.operands) + len(node.guard.required) <= _MOST_TABLES
    return isinstance(node, Combine)


class DatabaseBackend(Backend):
    """Embedded DuckDB."""

    name: ClassVar[str] = "database"
    pairwise = True

    def supports(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> bool:
        return node.accumulate if isinstance(node, Fixpoint) else translates(node)

    def cost(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> float:
        return DUCKDB_RATES.cost(node, statistics, self.name, started="duckdb" in sys.modules)

    def prepare(self, node: Simple) -> Kernel:
        def kernel(registers: Registers, context: Context) -> Tensor:
            if isinstance(node, Combine):
                return run_union(node, self._store(context), registers, context)
            if isinstance(node, Einsum) and translates(node):
                return self._contract(node, registers, context)
            raise Declined("it has no query")

        return kernel

    def accumulator(self, member: Member, context: Context) -> Accumulator:
        gradients = member.semiring.add != "or" and context.arrays.differentiable
        if gradients or is_exact(member.semiring, context):
            return super().accumulator(member, context)
        return Parts(member, self._store(context), context)

    def stream(self, source: ParquetInput, settings: Settings) -> StreamedListing:
        """An input that binding is to send here, and not into memory."""

        def load(codes: Sequence[Codes], semiring: Semiring, context: Context) -> Tensor:
            # The inputs of one binding share an engine, through `shared`, and the run takes it over.
            store = self._store(replace(context, settings=settings))
            store.engine.reserve = None  # No run has begun.
            return source.load(codes, semiring, store, context)

        return StreamedListing(source.origin, source.rows, source.columns, load=load)

    def _contract(self, node: Einsum, registers: Registers, context: Context) -> Tensor:
        axes, must = key_axes(node, registers), needs_arrays(node, registers, context)
        if must and not axes:
            raise Declined("it has no keys to join")
        blocks = node.semiring.add != "or" and not axes.issuperset(axes_in(*node.operands))
        if must or (axes and blocks):
            try:
                return run_hybrid(node, axes, self._store(context), registers, context)
            except OverBudget:
                if must:
                    raise
        return run_einsum(node, self._store(context), registers, context)

    def _store(self, context: Context) -> Store:
        key = (Store, self.name)
        if key not in context.shared:
            loaded = (tensor.parts[0].engine for tensor in context.providers.values() if isinstance(tensor, Table))
            engine = next((each for each in loaded if each.name == self.name), None) or self._open(context)
            engine.reserve = context.reserve
            context.cleanup.callback(engine.end_run)
            context.shared[key] = Store(engine)
            context.cleanup.callback(context.shared.pop, key, None)
        store: Store = context.shared[key]
        return store

    def _open(self, context: Context) -> Engine:
        from einlog.backends.database.duck import DuckDB

        return DuckDB(context.settings)


class SparkBackend(DatabaseBackend):
    """The same queries on Apache Spark."""

    name = "spark"

    def cost(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> float:
        return SPARK_RATES.cost(node, statistics, self.name, started="pyspark" in sys.modules)

    def _open(self, context: Context) -> Engine:
        from einlog.backends.database.spark import Spark

        return Spark(context.settings)
