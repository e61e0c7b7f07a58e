"""A hybrid step: SQL joins the keys, and the array library multiplies the values, so gradients flow through it.

    Emb[p, d] = X(p, t) Table[t, d]

SQL sees `Table` as the relation (t, row), and finds the triples (p, t, row). With its keys replaced by row numbers,
`Table` is a plain array, and what is left of the einsum is to gather its rows, multiply, and add up each group.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from einlog.backends.database.steps import has_gradient, is_exact, run_einsum
from einlog.backends.database.store import Store
from einlog.data.tensors import Exchange, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import Read, axes_in
from einlog.ir.nodes import Einsum
from einlog.ir.semirings import BOOLEAN
from einlog.ir.traverse import references
from einlog.kernels.context import Context, Registers
from einlog.kernels.contract import Contraction
from einlog.kernels.frames import Frame, to_tensor, unmasked, with_keys
from einlog.kernels.joins import ones
from einlog.kernels.views import stand_in, view


def key_axes(node: Einsum, registers: Registers) -> set[Axis]:
    """The axes that a join has to list: those that a value does not lie along in a block, and those of the guard."""
    guard = node.guard
    axes = set(axes_in(*guard.required, *guard.negated, *guard.conditions))
    axes.update(axis for computed in node.computed for axis in axes_in(computed.axis, computed.key))
    for read in node.operands:
        statistics = registers[read.tensor].statistics()
        axes.update(axes_in(read) if statistics.boolean else axes_in(*(read.terms[at] for at in statistics.keyed)))
    return axes


def run_hybrid(node: Einsum, axes: set[Axis], store: Store, registers: Registers, context: Context) -> Tensor:
    exact = is_exact(node.semiring, context)
    in_sql, frames = [], []
    for read in node.operands:
        tensor = registers[read.tensor]
        if tensor.statistics().boolean or not (exact or has_gradient(tensor) or set(axes_in(read)) - axes):
            in_sql.append(read)
        else:
            frames.append(unmasked(view(read, registers, context), context))
    axes = axes.union(*(frame.keys for frame in frames))
    frames = [with_keys(frame, [axis for axis in frame.extents if axis in axes], context) for frame in frames]
    numbering = [stand_in(place) for place in range(len(frames))]
    weighted = any(not registers[read.tensor].statistics().boolean for read in in_sql)
    # No axis is projected out in SQL, since not every semiring lets a sum move inside a product.
    output = (*sorted(axes, key=lambda axis: axis.key), *numbering)
    keys_only = replace(node, output=output, semiring=node.semiring if weighted else BOOLEAN, operands=tuple(in_sql))

    def join() -> tuple[Exchange, str]:
        extended, reads = dict(registers), []
        for row, frame in zip(numbering, frames, strict=True):
            extended[row.id] = Exchange.of((*frame.keys.values(), np.arange(frame.rows, dtype=np.int64)))
            reads.append(Read(row.id, (*frame.keys, row)))
        table = run_einsum(replace(keys_only, operands=(*in_sql, *reads)), store, extended, context)
        return table.exchange(), context.action

    sources = [registers[tensor] for tensor in references(keys_only)]
    columns = [column for frame in frames for column in frame.keys.values()]
    pairs, query = context.remember(("sql", node, *(frame.rows for frame in frames)), (*sources, *columns), join)
    factors = [Frame(dict(zip(output, pairs.codes, strict=True)), pairs.rows, {}, pairs.values, None, pairs.indexes)]
    for row, frame in zip(numbering, frames, strict=True):
        block = None if frame.values is None else frame.values[None]
        factors.append(Frame({}, 1, {row: frame.rows, **frame.extents}, block))
    product = Contraction(node.semiring, (), registers, context).run(factors, node.output)
    result = to_tensor(ones(product, node.semiring, context), node.output, context)
    context.action = f"hybrid: gather, multiply and reduce in {context.arrays.name}, after\n{query}"
    return result
