"""A Boolean fixpoint of the graph, as rules for semi-naive rounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from einlog.backends.sparse.crew import Crew
from einlog.backends.sparse.decompose import decompose
from einlog.backends.sparse.engine import Engine
from einlog.backends.sparse.rounds import Definition, Rounds
from einlog.backends.sparse.rules import Relation, Rule
from einlog.backends.sparse.scope import Scope, Unsuited
from einlog.backends.sparse.spaces import Space
from einlog.backends.sparse.translate import tabulated_from, translate
from einlog.data.tensors import Tensor
from einlog.diagnostics import RunError
from einlog.ir.expressions import Read, axes_in
from einlog.ir.labels import label_of
from einlog.ir.nodes import Clause, Combine, Einsum, Fixpoint
from einlog.ir.semirings import BOOLEAN
from einlog.ir.traverse import defined_in, rename_tensors
from einlog.kernels.context import Context, Registers

_MARGINS = (256, 8192)
_GROWTH = 16
"""How many times larger than its largest input a growing relation is guessed to become."""


def _einsums(clause: Clause, member: Read) -> list[Einsum]:
    """A clause as einsums, in order. Those with one result are united, and the clause's value comes last."""
    einsums: list[Einsum] = []
    for node in clause.nodes:
        if isinstance(node, Einsum):
            einsums.append(node)
        elif isinstance(node, Combine) and node.operands:
            einsums += [Einsum(node.result, node.output, node.semiring, (read,)) for read in node.operands]
        else:
            raise Unsuited
    if not einsums or einsums[-1].result != clause.value.tensor:
        axes = axes_in(member)
        einsums.append(Einsum(-1, axes, BOOLEAN, (Read(clause.value.tensor, axes),)))
    return einsums


def distinct_clauses(node: Fixpoint) -> list[tuple[int, list[Einsum]]]:
    """Each clause's member and einsums, in which a member is read by its own id.

    The copies of a clause that differ only in which recall is the delta count once.
    """
    found: dict[object, tuple[int, list[Einsum]]] = {}
    for clause in node.clauses:
        names = {recall.tensor: node.members[recall.member].result for recall in clause.recalls}
        einsums = [rename_tensors(einsum, names) for einsum in _einsums(clause, node.members[clause.member].initial)]
        inner = {tensor: -2 - number for number, tensor in enumerate(dict.fromkeys(e.result for e in einsums))}
        shape = tuple(replace(rename_tensors(einsum, inner), result=inner[einsum.result]) for einsum in einsums)
        found.setdefault((clause.member, shape), (clause.member, einsums))
    return list(found.values())


class _Attempt:
    """One run to a fixpoint, in which keys may be computed as far as `margin` beyond those that there are."""

    def __init__(self, node: Fixpoint, so_far: Sequence[Tensor], scope: Scope, margin: int) -> None:
        self.scope, self.clauses = scope, distinct_clauses(node)
        self.growing: list[Relation] = []
        self.escapes: list[Rule] = []
        domains = [[axis.domain for axis in axes_in(member.initial)] for member in node.members]
        for tensor, names in zip(so_far, domains, strict=True):
            scope.take_in(tensor, names)
        self._take_in(node, margin)
        self.members = [self._grow(scope.spaces(names)) for names in domains]
        self.starts = list(zip(self.members, map(scope.relation, so_far, domains), strict=True))
        self.rules = list(self._translate(node))

    def _take_in(self, node: Fixpoint, margin: int) -> None:
        einsums = [einsum for _, einsums in self.clauses for einsum in einsums]
        if {einsum.semiring for einsum in einsums}.union(member.semiring for member in node.members) != {BOOLEAN}:
            raise Unsuited
        inside = {member.result for member in node.members}.union(*map(defined_in, node.clauses))
        for einsum in einsums:
            self.scope.take_in_einsum(einsum, inside)
        for domain in {part.axis.domain for einsum in einsums for part in einsum.computed if tabulated_from(part)}:
            self.scope.widen(domain, margin)

    def _grow(self, spaces: Sequence[Space]) -> Relation:
        cells = prod(float(space.width) for space in spaces)
        self.growing.append(Relation.estimated(spaces, min(cells, _GROWTH * self.scope.largest()), grows=True))
        return self.growing[-1]

    def _translate(self, node: Fixpoint) -> Iterator[Definition]:
        members = {member.result: relation for member, relation in zip(node.members, self.members, strict=True)}
        for member, einsums in self.clauses:
            inner = members | {einsums[-1].result: self.members[member]}
            for einsum in einsums:
                rule, _, rest = translate(einsum, self.scope, inner, self.escapes)
                if rest is not None or any(atom.relation.grows for atom in rule.negated):
                    raise Unsuited
                if einsum.result not in inner:
                    inner[einsum.result] = self._grow(self.scope.spaces([axis.domain for axis in einsum.output]))
                yield Definition(inner[einsum.result], rule)

    def run(self, engine: Engine) -> int:
        """Return the number of rounds."""
        definitions: list[Definition] = []

        def define(part: Rule) -> Relation:
            if not part.grows:
                return engine.join(part)
            definitions.append(Definition(self._grow([part.spaces[variable] for variable in part.head]), part))
            return definitions[-1].relation

        for each in self.rules:
            if each.rule.grows:
                rule = decompose(each.rule, engine.unit, define)
                definitions.append(Definition(each.relation, rule))
            else:
                self.starts.append((each.relation, engine.derive(each.rule)))
        rounds = Rounds(engine, self.growing, definitions)
        for relation, facts in self.starts:
            rounds.offer(relation, facts)
        rounds.run(self.members)
        return rounds.count()


def solve_by_rounds(node: Fixpoint, so_far: Sequence[Tensor], registers: Registers, context: Context) -> list[Tensor]:
    """Kernels need all their keys beforehand, so computed ones are tabulated, ever further until none is missed.

    A table that falls short loses facts but invents none, so each attempt goes on from the last.
    """
    limit, rounds = context.settings.max_rounds, 0
    for margin in sorted({min(margin, limit) for margin in (*_MARGINS, limit)}):
        scope = Scope(registers, context)
        attempt = _Attempt(node, so_far, scope, margin)
        with Crew(context, label_of(node)) as crew:
            engine = Engine(crew, scope.unit)
            rounds += attempt.run(engine)
            escaped = any(engine.join(rule).count for rule in attempt.escapes)
        so_far = [scope.tensor(member) for member in attempt.members]
        if not escaped:
            context.action = f"{rounds:,} rounds of joins on rows"
            return so_far
        if rounds > limit:
            raise RunError(
                f"{label_of(node)} still changes after {limit:,} rounds",
                fix="bound the recursion with a comparison or, if it does end, raise --max-rounds",
            )
    raise Unsuited
