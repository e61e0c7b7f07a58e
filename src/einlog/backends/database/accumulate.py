"""A member of an accumulating fixpoint, held in SQL."""

from __future__ import annotations

from collections.abc import Sequence

from einlog.backends.database.projections import UNIT, columns_of, improvements, multiply, nested, unite, without
from einlog.backends.database.steps import empty_table
from einlog.backends.database.store import Store
from einlog.backends.database.tables import Table
from einlog.data.tensors import Tensor
from einlog.ir.nodes import Member
from einlog.kernels.context import Context

_MOST_PARTS = 8


class Parts:
    """The total is the deltas so far, so a round never copies it unless it improves an entry that the total has.

    Tables never change, which keeps each `total()` valid after later rounds. A round still scans the total once.
    """

    def __init__(self, member: Member, store: Store, context: Context) -> None:
        self._semiring, self._rank = member.semiring, len(member.initial.terms)
        self._store, self._context = store, context
        self._total = self._nothing = empty_table(store, self._rank, member.semiring, context)

    def absorb(self, values: Sequence[Tensor]) -> Tensor:
        engine, total = self._store.engine, self._total
        tables = [self._store.table(value, self._context) for value in values if value.count()]
        if not tables:
            return self._nothing
        if not total.count() and len(tables) == 1 and tables[0].valued == total.valued:
            self._total = tables[0]
            return self._total
        candidates = unite([self._rows(table) for table in tables], self._rank, self._semiring, engine.dialect)
        delta = engine.create(improvements(nested(candidates), total.sql, self._rank, self._semiring))
        if not delta.rows:
            return self._nothing
        kept = [engine.create(without(total.sql, delta.name, self._rank))] if total.valued else total.parts
        self._total = self._merged(total.with_parts([*(part for part in kept if part.rows), delta]))
        return total.with_parts([delta])

    def total(self) -> Tensor:
        return self._total

    def count(self) -> int:
        return self._total.count()

    def _rows(self, table: Table) -> str:
        columns = columns_of(self._rank, self._total.valued)
        if self._total.valued and not table.valued:
            columns[-1] = f"{multiply((), self._semiring)} AS v"
        elif columns == ["unit"]:
            columns = [UNIT]
        return f"SELECT {', '.join(columns)} FROM {table.sql} AS found"

    def _merged(self, table: Table) -> Table:
        """Keep queries short by merging the small parts. A large one joins them only once they have caught up."""
        if len(table.parts) <= _MOST_PARTS:
            return table
        parts = sorted(table.parts, key=lambda part: part.rows, reverse=True)
        small = [parts.pop() for _ in range(_MOST_PARTS // 2)]
        while parts and parts[-1].rows <= sum(part.rows for part in small):
            small.append(parts.pop())
        return table.with_parts([*parts, self._store.engine.create(self._rows(table.with_parts(small)))])
