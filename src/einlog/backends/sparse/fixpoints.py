"""A Boolean fixpoint of the graph, as rules for semi-naive rounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from einlog.backends.sparse.crew import Crew
from einlog.backends.sparse.decompose import decompose
from einlog.backends.sparse.engine import Engine
from einlog.backends.sparse.rounds import Definition, Rounds
from einlog.backends.sparse.rules import Relation, Rule
from einlog.backends.sparse.scope import Scope, Unsuited
from einlog.backends.sparse.spaces import Space
from einlog.backends.sparse.translate import translate
from einlog.data.tensors import Tensor
from einlog.ir.expressions import Read, axes_in
from einlog.ir.nodes import Clause, Combine, Einsum, Fixpoint
from einlog.ir.semirings import BOOLEAN
from einlog.ir.traverse import defined_in, rename_tensors
from einlog.kernels.context import Context, Registers

_GROWTH = 16
"""How many times larger than its largest input a growing relation is guessed to become."""


def label_of(node: Fixpoint) -> str:
    return ", ".join(member.label for member in node.members[:5]) + (", ..." if len(node.members) > 5 else "")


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


def solve_by_rounds(node: Fixpoint, so_far: Sequence[Tensor], registers: Registers, context: Context) -> list[Tensor]:
    clauses = distinct_clauses(node)
    semirings = {einsum.semiring for _, einsums in clauses for einsum in einsums}
    if semirings.union(member.semiring for member in node.members) != {BOOLEAN}:
        raise Unsuited
    scope, domains = Scope(registers, context), [[axis.domain for axis in axes_in(m.initial)] for m in node.members]
    inside = {member.result for member in node.members}.union(*map(defined_in, node.clauses))
    for tensor, names in zip(so_far, domains, strict=True):
        scope.take_in(tensor, names)
    for _, einsums in clauses:
        for einsum in einsums:
            scope.take_in_einsum(einsum, inside)

    growing: list[Relation] = []

    def grow(spaces: Sequence[Space]) -> Relation:
        cells = prod(float(space.width) for space in spaces)
        growing.append(Relation.estimated(spaces, min(cells, _GROWTH * scope.largest()), grows=True))
        return growing[-1]

    members = [grow(scope.spaces(names)) for names in domains]
    rules: list[Definition] = []
    for member, einsums in clauses:
        inner = {each.result: relation for each, relation in zip(node.members, members, strict=True)}
        inner[einsums[-1].result] = members[member]
        for einsum in einsums:
            rule, _, rest = translate(einsum, scope, inner)
            if rest is not None or any(atom.relation.grows for atom in rule.negated):
                raise Unsuited
            if einsum.result not in inner:
                inner[einsum.result] = grow(scope.spaces([axis.domain for axis in einsum.output]))
            rules.append(Definition(inner[einsum.result], rule))

    with Crew(context, label_of(node)) as crew:
        engine = Engine(crew, scope.unit)
        starts = list(zip(members, map(scope.relation, so_far, domains), strict=True))
        definitions: list[Definition] = []

        def define(part: Rule) -> Relation:
            if not part.grows:
                return engine.join(part)
            definitions.append(Definition(grow([part.spaces[variable] for variable in part.head]), part))
            return definitions[-1].relation

        for each in rules:
            if each.rule.grows:
                rule = decompose(each.rule, scope.unit, define)
                definitions.append(Definition(each.relation, rule))
            else:
                starts.append((each.relation, engine.derive(each.rule)))
        rounds = Rounds(engine, growing, definitions)
        for relation, facts in starts:
            rounds.offer(relation, facts)
        rounds.run(members)
        context.action = f"{rounds.count():,} rounds of joins on rows"
    return [scope.tensor(member) for member in members]
