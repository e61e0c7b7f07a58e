"""Run a program and answer its queries."""

from dataclasses import dataclass, replace

from reference.domains import Domains
from reference.equations import compute
from reference.formulas import cells
from reference.safety import check_safe
from reference.statements import read_program
from reference.strata import dependencies, stratify
from reference.sums import place_sums
from reference.terms import NotCovered
from reference.world import Scope


@dataclass(frozen=True)
class Answer:
    variables: tuple  # a name with a `#` stands for an axis that the query does not name
    entries: dict  # keys -> value; True in a Boolean answer
    boolean: bool
    exact_zeros: bool = True  # false after `score`, which leaves open which of its zeros are entries

    @property
    def rows(self):
        return [keys if self.boolean else (*keys, x) for keys, x in sorted(self.entries.items())]


def evaluate(source, noise=None):
    """One `Answer` a query. Every tensor is computed, whether or not a query needs it.

    With a `random.Random` as noise, inexact results are disturbed in their last digits, and a decision that so small a
    change could turn raises `IllConditioned`.
    """
    program = read_program(source)
    for statement in program.statements + program.queries:
        place_sums(statement)
        if statement.operator == "<-":
            check_safe(statement)
    strata = stratify(program)
    domains = Domains(program, strata)
    # An axis written by position may grow after something has ranged over it, so run until none has grown.
    for _ in range(6):
        before = _extents(domains)
        world = Scope(program, domains, {name: {} for name in program.arity}, noise)
        for stratum in strata:
            compute(world, stratum)
        if _extents(domains) == before:
            return [_answer(replace(world, statement=query)) for query in program.queries]
    raise NotCovered("an axis that grows with each use")


def _extents(domains):
    return [len(domain.keys) for domain in domains.of.values() if domain.positional]


def _answer(scope):
    program, query = scope.program, scope.statement
    formula, names = query.guard, query.projected
    if formula.op != "read" or formula.data in program.relations:
        found = cells(scope, names, formula, {}, formula)
        return Answer(names, {tuple(cell[name] for name in names): True for cell in found}, boolean=True)
    tensor = scope.tensors[formula.data]
    entries = {
        tuple(cell[name] for name in names): tensor[keys]
        for cell in scope.assignments(names, {}, formula)
        if (keys := scope.cell(formula, cell)) in tensor
    }
    if not names and program.operators[formula.data] == "sum":
        entries.setdefault((), 0.0)
    sources = program.defining(dependencies(program)[formula.data] | {formula.data})
    scored = any(part.op == "score" for statement in sources for part in statement.body.parts)
    return Answer(names, entries, boolean=False, exact_zeros=not scored)
