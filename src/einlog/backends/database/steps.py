"""Running an einsum or a union wholly in SQL."""

from __future__ import annotations

from dataclasses import replace
from typing import NoReturn

from einlog.backends.base import Declined
from einlog.backends.database.queries import Join, union_query
from einlog.backends.database.store import RunCatalog, Store
from einlog.backends.database.tables import Table, no_rows
from einlog.data.tensors import Dense, Exchange, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import Guard, Read
from einlog.ir.nodes import Combine, Einsum
from einlog.ir.semirings import BOOLEAN, COUNTING, Semiring
from einlog.kernels.context import Context, Registers
from einlog.kernels.contract import contract, pending_parts

_WITNESS = -1


def has_gradient(tensor: Tensor) -> bool:
    return isinstance(tensor, Dense | Exchange) and bool(getattr(tensor.values, "requires_grad", False))


def is_exact(semiring: Semiring, context: Context) -> bool:
    """Whether values are integers of any size, which SQL does not have."""
    return semiring.add != "or" and (semiring == COUNTING or context.arrays.dtype == object)


def needs_arrays(node: Einsum | Combine, registers: Registers, context: Context) -> bool:
    """Whether the values must stay in the array library."""
    if node.semiring.add == "or":
        return False
    return is_exact(node.semiring, context) or any(has_gradient(registers[read.tensor]) for read in node.operands)


def empty_table(store: Store, rank: int, semiring: Semiring, context: Context) -> Table:
    valued = semiring.add != "or"
    return Table([store.engine.upload([no_rows(rank, valued)])], rank, valued, context.arrays)


def run_einsum(node: Einsum, store: Store, registers: Registers, context: Context) -> Table:
    if any(not registers[read.tensor].count() for read in (*node.operands, *node.guard.required)):
        context.action = "no query: an operand is empty"
        return empty_table(store, len(node.output), node.semiring, context)
    join = Join(node, RunCatalog(store, registers, context))
    if (check := join.fault_query()) is not None and (found := store.engine.create(check)).rows:
        _report(node, Table([found], len(join.bound), False, context.arrays), join.bound, registers, context)
    return _store(join.query(), node, store, context)


def run_union(node: Combine, store: Store, registers: Registers, context: Context) -> Table:
    if needs_arrays(node, registers, context):
        raise Declined("the values must stay in the array library")
    operands = tuple(read for read in node.operands if registers[read.tensor].count())
    if not operands:
        context.action = "no query: every operand is empty"
        return empty_table(store, len(node.output), node.semiring, context)
    if len(operands) == 1 and operands[0].terms == node.output:
        table = store.table(registers[operands[0].tensor], context)
        if table.valued == (node.semiring.add != "or"):
            context.action = f"held as the table {table.sql}"
            return table
    query = union_query(replace(node, operands=operands), RunCatalog(store, registers, context))
    return _store(query, node, store, context)


def _store(query: str, node: Einsum | Combine, store: Store, context: Context) -> Table:
    context.action = query
    return Table([store.engine.create(query)], len(node.output), node.semiring.add != "or", context.arrays)


def _report(node: Einsum, row: Table, axes: tuple[Axis, ...], registers: Registers, context: Context) -> NoReturn:
    """Have the general kernels evaluate a row on which SQL gave up, so that every backend raises the same error."""
    looked_up = tuple(read for read in node.guard.negated if not set(read.terms) <= set(axes))
    pending = pending_parts(node.guard.conditions, looked_up, node.computed)
    alone = Einsum(node.result, (), BOOLEAN, (Read(_WITNESS, axes),), Guard())
    contract(alone, pending, {**registers, _WITNESS: row}, context)
    raise Declined("a key is beyond what SQL computes exactly")
