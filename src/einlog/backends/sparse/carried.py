"""Finds the columns that a linear recursion only carries along.

In `Live(v, p) <- Live(v, q), Edge(p, q), not Defined(v, p)`, v is carried. Each of its keys is a lane, independent of
the others. The other columns are the state, whose keys are the nodes of a graph. The atoms with no carried variable
give its edges, here from q to p, and the rest are gates, which close an edge to some lanes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from einlog.backends.sparse.fixpoints import distinct_clauses
from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.scope import Unsuited, positive_reads
from einlog.ir.axes import Axis
from einlog.ir.expressions import Guard, KeyCall, Read, axes_in
from einlog.ir.nodes import Einsum, Fixpoint, Member
from einlog.kernels.context import Context


class _Linear(NamedTuple):
    """A clause that reads one member, `source`, on the axes `before`. `rest` is its einsum without that read."""

    source: int
    target: int
    before: tuple[Axis, ...]
    rest: Einsum


@dataclass(frozen=True, slots=True)
class Gate:
    """Lanes pass where `reads` holds, or if it is `negated` where it does not.

    `lanes` and `state` are the axes of the carried columns and of the nodes on one `side` of the edge.
    """

    reads: tuple[Read, ...]
    negated: bool
    side: int
    lanes: tuple[Axis, ...]
    state: tuple[Axis, ...]


@dataclass(frozen=True, slots=True)
class Move:
    """One clause. The output of `edges` holds the axes of both states."""

    source: int
    target: int
    before: tuple[Axis, ...]
    after: tuple[Axis, ...]
    edges: Einsum
    gates: tuple[Gate, ...]


@dataclass(frozen=True, slots=True)
class Recursion:
    """`carried` gives each member's carried positions, in one order for all."""

    carried: tuple[tuple[int, ...], ...]
    moves: tuple[Move, ...]


def _linearised(einsum: Einsum, member: Member) -> Einsum:
    """A matrix product is associative, so if X = B + XX is all of a recursion, it has the fixpoint of X = B + XB."""
    if einsum.guard or einsum.computed or [read.tensor for read in einsum.operands] != [member.result] * 2:
        return einsum
    changes = [
        [(position, term) for position, term in enumerate(read.terms) if term != einsum.output[position]]
        for read in einsum.operands
    ]
    match changes:
        case [[(left, Axis() as inner)], [(right, same)]] if (
            left != right and inner == same and inner not in einsum.output
        ):
            first, second = einsum.operands
            return replace(einsum, operands=(first, Read(member.initial.tensor, second.terms)))
    return einsum


def _linear(node: Fixpoint) -> Iterator[_Linear]:
    numbers = {member.result: number for number, member in enumerate(node.members)}
    clauses = distinct_clauses(node)
    for target, einsums in clauses:
        if len(clauses) == len(einsums) == 1:
            einsums = [_linearised(einsums[0], node.members[target])]
        einsum, guard = einsums[0], einsums[0].guard
        recalls = [read for read in positive_reads(einsum) if read.tensor in numbers]
        if len(einsums) > 1 or len(recalls) != 1 or any(read.tensor in numbers for read in guard.negated):
            raise Unsuited
        [recall] = recalls
        semiring = node.members[target].semiring
        if axes_in(recall) != recall.terms or einsum.semiring.add != semiring.add:
            raise Unsuited
        if semiring.add != "or" and recall not in einsum.operands:
            raise Unsuited
        operands, required = (
            tuple(read for read in reads if read != recall) for reads in (einsum.operands, guard.required)
        )
        rest = replace(einsum, operands=operands, guard=replace(guard, required=required))
        yield _Linear(numbers[recall.tensor], target, axes_in(recall), rest)


def _column(start: int, clauses: Sequence[_Linear], members: int) -> tuple[int, ...] | None:
    """A position in each member, from one in the first, such that every clause passes its key on unchanged."""
    positions, size = {0: start}, 0
    while size < len(positions):
        size = len(positions)
        for source, target, before, rest in clauses:
            for here, there, mine, theirs in (
                (source, target, before, rest.output),
                (target, source, rest.output, before),
            ):
                if here in positions:
                    axis = mine[positions[here]]
                    if axis not in theirs or positions.setdefault(there, theirs.index(axis)) != theirs.index(axis):
                        return None
    return tuple(positions[member] for member in range(members)) if len(positions) == members else None


class _Entangled(Exception):
    """These axes cannot be carried, since they take part in more than gates."""

    def __init__(self, axes: set[Axis]) -> None:
        self.axes = axes


def _move(clause: _Linear, lanes: tuple[Axis, ...], context: Context) -> Move:
    rest, guard = clause.rest, clause.rest.guard
    before, after = (tuple(axis for axis in axes if axis not in lanes) for axes in (clause.before, rest.output))
    gates: list[Gate] = []

    def gated(part: object, axes: Sequence[Axis], negated: bool) -> bool:
        """Whether a part has a carried axis, in which case it becomes a gate."""
        touched, others = set(axes) & set(lanes), set(axes) - set(lanes)
        if not touched:
            return False
        sides = ((L.ANYWHERE, ()), (L.AT_TARGET, after), (L.AT_SOURCE, before))
        side, state = next(((side, state) for side, state in sides if others <= set(state)), (None, ()))
        if side is not None and rest.semiring.add == "or":
            match part:
                case Read(tensor, terms) if all(
                    (term.domain == domain if isinstance(term, Axis) else not axes_in(term))
                    for term, domain in zip(terms, context.types[tensor].domains, strict=True)
                ):
                    gates.append(Gate((part,), negated, side, lanes, state))
                    return True
                case KeyCall("!=", (Axis() as left, Axis() as right)) if others and left.domain == right.domain:
                    [other], [lane] = others, touched
                    gates.append(Gate((), True, side, lanes, tuple(lane if axis == other else axis for axis in state)))
                    return True
        raise _Entangled(touched)

    operands, required = (
        tuple(read for read in reads if not gated(read, axes_in(read), False))
        for reads in (rest.operands, guard.required)
    )
    negated = tuple(read for read in guard.negated if not gated(read, axes_in(read), True))
    conditions = tuple(part for part in guard.conditions if not gated(part, axes_in(part), False))
    computed = tuple(part for part in rest.computed if not gated(part, axes_in(part.key), False))
    edges = replace(
        rest,
        output=axes_in(*before, *after),
        operands=operands,
        guard=Guard(required, negated, conditions),
        computed=computed,
    )
    return Move(clause.source, clause.target, before, after, edges, tuple(gates))


def find_recursion(node: Fixpoint, context: Context) -> Recursion:
    """A fixpoint as a search, with as many carried columns as it can have."""
    clauses = list(_linear(node))
    starts = range(len(node.members[0].initial.terms))
    columns = [column for start in starts if (column := _column(start, clauses, len(node.members))) is not None]
    while True:
        moves = []
        for clause in clauses:
            lanes = tuple(clause.before[column[clause.source]] for column in columns)
            try:
                moves.append(_move(clause, lanes, context))
            except _Entangled as entangled:
                columns = [column for column, axis in zip(columns, lanes, strict=True) if axis not in entangled.axes]
                break
        else:
            carried = tuple(tuple(column[member] for column in columns) for member in range(len(node.members)))
            return Recursion(carried, tuple(moves))
