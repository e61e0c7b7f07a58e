"""Splits a rule wherever a variable can be projected out early.

Before: Same(x, y) <- Edge(a, x), Same(a, b), Edge(b, y)
After:  Part(a, y) <- Same(a, b), Edge(b, y), Edge(a, _)
        Same(x, y) <- Edge(a, x), Part(a, y)

What is left whole, such as a cycle of head variables, is joined one variable at a time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from einlog.backends.sparse.ordering import Estimates
from einlog.backends.sparse.rules import Atom, Comparison, Relation, Rule
from einlog.backends.sparse.scope import UNIT


def _variables(parts: Iterable[Atom | Comparison]) -> frozenset[int]:
    return frozenset().union(*(part.variables for part in parts))


def _only(atom: Atom, variables: frozenset[int]) -> Atom:
    return Atom(atom.relation, tuple(term if term in variables else None for term in atom.terms))


def _without_lone_variables(rule: Rule) -> Rule:
    """Put `None` for each variable that occurs once, in a relation that does not grow."""
    parts: tuple[Atom | Comparison, ...] = (*rule.positive, *rule.negated, *rule.comparisons)
    uses = Counter(variable for part in parts for variable in part.variables)
    shared = frozenset(rule.head).union(variable for variable, count in uses.items() if count > 1)
    positive = (
        _only(atom, shared) if atom.variables & shared and not atom.relation.grows else atom for atom in rule.positive
    )
    return replace(rule, positive=tuple(dict.fromkeys(positive)))


def _split(rule: Rule, variable: int) -> tuple[Rule, Rule] | None:
    """The part of a rule around a variable, whose head may be empty, and the rest; if they differ from the whole."""
    bag = _variables(atom for atom in rule.positive if variable in atom.terms)
    tests: tuple[Atom | Comparison, ...] = (*rule.negated, *rule.comparisons)
    if bag == _variables(rule.positive) or any(variable in test.variables and test.variables - bag for test in tests):
        return None
    rest = Rule(
        rule.head,
        tuple(atom for atom in rule.positive if atom.variables - bag),
        tuple(atom for atom in rule.negated if atom.variables - bag),
        tuple(comparison for comparison in rule.comparisons if comparison.variables - bag),
    )
    inside = [atom for atom in rule.positive if atom.variables <= bag]
    # The atoms outside still say which keys are worth computing, unless indexing them would cost more than it saves.
    limit = 4 * max(atom.relation.count for atom in inside)
    nearby = (atom for atom in rest.positive if atom.variables & bag and not atom.relation.grows)
    filters = [_only(atom, bag) for atom in nearby if atom.relation.count <= limit]
    part = Rule(
        tuple(sorted(bag & _variables((*rest.positive, *rest.negated, *rest.comparisons)).union(rule.head))),
        tuple(dict.fromkeys(inside + filters)),
        tuple(atom for atom in rule.negated if atom.variables <= bag),
        tuple(comparison for comparison in rule.comparisons if comparison.variables <= bag),
    )
    return part, rest


def decompose(rule: Rule, unit: Relation, define: Callable[[Rule], Relation]) -> Rule:
    """The rule that is left once every part, smallest first, has been handed to `define`."""
    while True:
        rule = _without_lone_variables(rule)
        spaces = rule.spaces
        hidden = [variable for variable, space in spaces.items() if variable not in rule.head and space is not UNIT]
        splits = list(dict.fromkeys(filter(None, (_split(rule, variable) for variable in hidden))))
        if not splits:
            return rule
        part, rest = splits[0] if len(splits) == 1 else min(splits, key=lambda split: Estimates(split[0]).size())
        if not part.head:
            fresh = max(spaces) + 1
            part = replace(part, head=(fresh,), positive=(*part.positive, Atom(unit, (fresh,))))
        rule = replace(rest, positive=(*rest.positive, Atom(define(part), part.head)))
