"""Single nodes on the tuned path: Boolean einsums and unions, and counts of a join."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from einlog.backends.sparse.crew import Crew
from einlog.backends.sparse.engine import Engine
from einlog.backends.sparse.rules import Rule
from einlog.backends.sparse.scope import Scope, Unsuited, positive_reads
from einlog.backends.sparse.storage import CHUNK
from einlog.backends.sparse.tensors import Compressed
from einlog.backends.sparse.translate import translate
from einlog.data.tensors import Dense, Exchange, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import KeyCall, Read, TensorID, axes_in
from einlog.ir.nodes import Combine, Einsum
from einlog.ir.semirings import BOOLEAN, SUM_PRODUCT
from einlog.ir.traverse import walk
from einlog.kernels import general
from einlog.kernels.combine import unite
from einlog.kernels.context import Context, Registers
from einlog.kernels.frames import Frame, to_tensor
from einlog.kernels.views import whole

_PARTIAL = -20
_CHUNKS_WORTH_IT = 16


def _rearranged(read: Read, output: Sequence[Axis], registers: Registers) -> Tensor | None:
    """A compressed tensor under other names for its positions, if that is all that a read does to it."""
    tensor = registers[read.tensor]
    if not isinstance(tensor, Compressed) or len(read.terms) != len(output) or set(read.terms) != set(output):
        return None
    positions = [read.terms.index(axis) for axis in output]
    return tensor if positions == sorted(positions) else tensor.permuted(positions)


def _by_chunks(node: Einsum, tensor: TensorID, registers: Registers, context: Context) -> Tensor:
    """Run the general kernel on each chunk of a tensor that the einsum reads once, and add up the results."""
    kernel, output = general.prepare(node), node.output
    results: list[Frame] = []
    for part in registers[tensor].chunks():
        results.append(whole(kernel({**registers, tensor: part}, context), output))
        if sum(frame.cells for frame in results[1:]) > 2 * results[0].cells + CHUNK:
            results = [unite(results, output, node.semiring, context)]
    return to_tensor(unite(results, output, node.semiring, context), output, context)


def _projected_by_chunks(node: Einsum, registers: Registers, context: Context) -> Tensor:
    """Any einsum that projects a large compressed tensor, without unpacking all of it at once."""
    uses = Counter(part.tensor for part in walk(node) if isinstance(part, Read))
    for read in positive_reads(node):
        tensor, axes = registers[read.tensor], axes_in(read)
        large = isinstance(tensor, Compressed) and tensor.count() > _CHUNKS_WORTH_IT * CHUNK and context.memo is None
        if large and uses[read.tensor] == 1 and axes == read.terms and not set(axes) <= set(node.output):
            return _by_chunks(node, read.tensor, registers, context)
    raise Unsuited


def _join(node: Einsum, registers: Registers, context: Context) -> Tensor:
    scope = Scope(registers, context)
    scope.take_in_einsum(node)
    rule, axes, rest = translate(node, scope, {})
    # The general kernel looks an equality up, where a rule without it might be a cross product.
    if rest and any(isinstance(part, KeyCall) and part.function == "==" for part in rest.guard.conditions):
        raise Unsuited
    with Crew(context, node.label) as crew:
        engine = Engine(crew, scope.unit)
        result = scope.tensor(engine.derive(rule))
    if rest is not None:
        rest = replace(rest, operands=(Read(_PARTIAL, axes),))
        result = _by_chunks(rest, _PARTIAL, {**registers, _PARTIAL: result}, context)
    context.action = f"{engine.joins} joins on rows" if engine.joins != 1 else "a join on rows"
    return result


def _union(node: Combine, registers: Registers, context: Context) -> Tensor:
    parts = [Einsum(node.result, node.output, node.semiring, (read,)) for read in node.operands]
    scope = Scope(registers, context)
    for part in parts:
        scope.take_in_einsum(part)
    rules = [translate(part, scope, {})[0] for part in parts]
    with Crew(context, node.label) as crew:
        engine = Engine(crew, scope.unit)
        plain = [len(rule.positive) == 1 and rule.positive[0].terms == rule.head for rule in rules]
        relations = [r.positive[0].relation if same else engine.derive(r) for r, same in zip(rules, plain, strict=True)]
        result = scope.tensor(engine.unite(relations))
    context.action = "a union of rows"
    return result


def _is_cyclic(rule: Rule) -> bool:
    """Whether anything is left once variables in one atom, and atoms inside another, have been removed in turn."""
    edges = {atom.variables for atom in rule.positive}
    while len(edges) > 1:
        shared = {frozenset(v for v in edge if sum(v in other for other in edges) > 1) for edge in edges}
        reduced = {edge for edge in shared if not any(edge < other for other in shared)}
        if reduced == edges:
            return True
        edges = reduced
    return False


def _count(node: Einsum, registers: Registers, context: Context) -> Tensor:
    """A sum of products of relations, on one axis or none. It visits every binding of all variables but the last, so it
    takes only what pairwise sums cannot do better: a cyclic join, or a compressed relation and its filters.
    """
    scope, reads = Scope(registers, context), positive_reads(node)
    scope.take_in_einsum(node)
    rule, _, rest = translate(node, scope, {})
    filtered = any(set(axes_in(read)) == set(axes_in(*reads)) for read in reads)
    if rest is not None or len(rule.spaces) < 2 or not (filtered or _is_cyclic(rule)):
        raise Unsuited
    first = rule.head[0] if node.output else None
    with Crew(context, node.label) as crew:
        counts = Engine(crew, scope.unit).tally(rule, first)
    context.action = "a count on rows"
    if first is None:
        total = counts.sum()
        return Dense(context.arrays.asarray(float(total)), (), None if total else np.zeros((), np.bool_))
    keys = np.flatnonzero(counts)
    table = Exchange.of((rule.spaces[first].decode(keys),), context.arrays.asarray(counts[keys].astype(np.float64)))
    return to_tensor(whole(table, node.output), node.output, context)


def attempt(node: Einsum | Combine, registers: Registers, context: Context) -> Tensor | None:
    """The node's result, if the tuned path has a way to it."""
    boolean = node.semiring == BOOLEAN
    if isinstance(node, Combine):
        reads = [read for read in node.operands if registers[read.tensor].count()]
    else:
        reads = [] if node.guard or node.computed else list(node.operands)
    alone = len(reads) == 1 and context.types[reads[0].tensor].boolean == boolean
    if alone and (same := _rearranged(reads[0], node.output, registers)) is not None:
        return same
    with suppress(Unsuited):
        if isinstance(node, Combine):
            return _union(node, registers, context) if boolean and reads else None
        if boolean:
            return _join(node, registers, context)
        relations = all(context.types[read.tensor].boolean for read in node.operands)
        if node.semiring == SUM_PRODUCT and len(node.output) <= 1 and relations:
            return _count(node, registers, context)
    with suppress(Unsuited):
        if isinstance(node, Einsum):
            return _projected_by_chunks(node, registers, context)
    for read in node.operands if isinstance(node, Combine) else positive_reads(node):
        tensor = registers[read.tensor]
        if isinstance(tensor, Compressed) and all(isinstance(term, Axis) for term in read.terms):
            context.reserve(8.0 * (tensor.rank + 1) * tensor.count(), f"a table of {tensor.count():,} rows")
    return None
