"""From a Boolean einsum to a rule."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.rules import Atom, Comparison, Relation, Rule
from einlog.backends.sparse.scope import Scope, Unsuited, positive_reads
from einlog.diagnostics import RunError
from einlog.ir.axes import Axis
from einlog.ir.expressions import Guard, KeyCall, KeyExpression, Read, axes_in
from einlog.ir.nodes import Computed, Einsum
from einlog.kernels.keys import code_of, constant

_COMPARISONS = {"<": L.LESS, "<=": L.AT_MOST, "==": L.EQUAL, ">=": L.AT_LEAST, ">": L.GREATER, "!=": L.UNEQUAL}


def tabulated_from(computed: Computed) -> Axis | None:
    """The one axis that a key is computed from, unless the key is just another name for it."""
    axes = axes_in(computed.key)
    return axes[0] if len(axes) == 1 and (computed.key != axes[0] or axes[0].domain != computed.axis.domain) else None


def translate(
    node: Einsum, scope: Scope, inner: Mapping[int, Relation], escapes: list[Rule] | None = None
) -> tuple[Rule, tuple[Axis, ...], Einsum | None]:
    """The rule that does as much of an einsum as rules can, and the axes of its head.

    If anything is left, it comes third, as an einsum that lacks only its one operand: the rule's result.
    Given `escapes`, arithmetic on one axis becomes a table, and the list gains a rule that has no facts if that table
    was enough.
    """
    body = _Body(scope, inner, escapes is not None)
    for read in positive_reads(node):
        body.add_positive(read)
    computed = tuple(part for part in node.computed if not body.add_computed(part))
    negated = tuple(read for read in node.guard.negated if not body.add_negated(read))
    conditions = tuple(part for part in node.guard.conditions if not body.add_condition(part))
    if escapes is not None:
        escapes += body.escapes()
    if not (computed or negated or conditions):
        return body.finish(node.output), node.output, None
    needed = axes_in(*node.output, *negated, *conditions, *(part.key for part in computed))
    axes = tuple(axis for axis in needed if axis in body.variables)
    return body.finish(axes), axes, replace(node, operands=(), guard=Guard((), negated, conditions), computed=computed)


class _Body:
    """A rule being put together. A constant becomes a variable that a relation of one key binds."""

    def __init__(self, scope: Scope, inner: Mapping[int, Relation], tabulates: bool) -> None:
        self.scope, self.inner, self.tabulates = scope, inner, tabulates
        self._tables: list[tuple[Atom, Atom]] = []
        self.variables: dict[Axis, int] = {}
        self.positive: list[Atom] = []
        self.negated: list[Atom] = []
        self.comparisons: list[Comparison] = []
        self._fresh = count()

    def _bound_by(self, relation: Relation) -> int:
        variable = next(self._fresh)
        self.positive.append(Atom(relation, (variable,)))
        return variable

    def _constant(self, read: Read, position: int) -> Relation:
        scope = self.scope
        try:
            key = constant(read.terms[position], scope.registers, scope.context)
        except RunError:
            raise Unsuited from None
        return scope.single(scope.domains(read)[position], code_of(key, scope.context.domain(read.tensor, position)))

    def _atom(self, read: Read, terms: Sequence[int]) -> Atom:
        scope = self.scope
        relation = self.inner.get(read.tensor) or scope.relation(scope.registers[read.tensor], scope.domains(read))
        return Atom(relation, tuple(terms) or (self._bound_by(scope.unit),))

    def add_positive(self, read: Read) -> None:
        terms: list[int] = []
        for position, term in enumerate(read.terms):
            if not isinstance(term, Axis):
                terms.append(self._bound_by(self._constant(read, position)))
                continue
            if term not in self.variables:
                self.variables[term] = next(self._fresh)
            variable = self.variables[term]
            terms.append(next(self._fresh) if variable in terms else variable)
            if terms[-1] != variable:
                self.comparisons.append(Comparison(L.EQUAL, variable, terms[-1]))
        self.positive.append(self._atom(read, terms))

    def add_computed(self, computed: Computed) -> bool:
        """Add a part if it can be, and say whether it was; as `add_negated` and `add_condition` do."""
        axis, key = computed.axis, computed.key
        if isinstance(key, Axis) and key in self.variables and key.domain == axis.domain:
            self.variables[axis] = self.variables[key]
        elif (code := self.scope.written_code(computed)) is not None:
            self.variables[axis] = self._bound_by(self.scope.single(axis.domain, code))
        elif self.tabulates and (source := tabulated_from(computed)) and source in self.variables:
            table, outside = self.scope.tabulated(computed, source)
            self.variables[axis] = next(self._fresh)
            self.positive.append(Atom(table, (self.variables[source], self.variables[axis])))
            self._tables.append((self.positive[-1], Atom(outside, (self.variables[source],))))
        return axis in self.variables

    def escapes(self) -> Iterator[Rule]:
        """For each table, the keys that it lacks although the first atom to bind them, with its filters, has them."""
        for table, outside in self._tables:
            binder = next(atom for atom in self.positive if outside.variables <= atom.variables)
            atoms = [atom for atom in self.positive if atom is not table and atom.variables <= binder.variables]
            yield Rule(tuple(outside.variables), (*atoms, outside))

    def add_negated(self, read: Read) -> bool:
        known: dict[int, int] = {}
        for position, (term, domain) in enumerate(zip(read.terms, self.scope.domains(read), strict=True)):
            if isinstance(term, Axis) and term in self.variables and term.domain == domain:
                known[position] = self.variables[term]
            elif axes_in(term):
                return False
        if len(set(known.values())) < len(known):
            return False
        constants = {at: self._constant(read, at) for at in range(len(read.terms)) if at not in known}
        if all(relation.count for relation in constants.values()):
            known |= {position: self._bound_by(relation) for position, relation in constants.items()}
            self.negated.append(self._atom(read, [known[position] for position in sorted(known)]))
        return True

    def add_condition(self, condition: KeyExpression) -> bool:
        axes = axes_in(condition)
        if not all(axis in self.variables for axis in axes):
            return False
        if len(axes) == 1 and (admitted := self.scope.admitted(condition, axes[0])) is not None:
            self.positive.append(Atom(admitted, (self.variables[axes[0]],)))
            return True
        match condition:
            case KeyCall(function, (Axis() as left, Axis() as right)) if (
                function in _COMPARISONS
                and left.domain == right.domain
                and self.variables[left] != self.variables[right]
                and (function in ("==", "!=") or self.scope.context.domains[left.domain].ordered)
            ):
                self.comparisons.append(Comparison(_COMPARISONS[function], self.variables[left], self.variables[right]))
                return True
        return False

    def finish(self, output: Sequence[Axis]) -> Rule:
        head = tuple(self.variables[axis] for axis in output) or (self._bound_by(self.scope.unit),)
        return Rule(head, tuple(dict.fromkeys(self.positive)), tuple(self.negated), tuple(self.comparisons))
