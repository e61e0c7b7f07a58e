"""Semi-naive rounds, for any Boolean recursion.

Each growing relation has a trie of offers, a delta, and a total in every order that a rule reads. A round has three
phases, all of them joins: offers that the total lacks become the delta, the delta joins the totals, and the rules make
new offers. Small rounds run one after another inside a kernel, and large ones on every thread.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from einlog.backends.sparse.crew import address
from einlog.backends.sparse.engine import Engine
from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.ordering import Estimates
from einlog.backends.sparse.plans import Phase, Plan, lay_out
from einlog.backends.sparse.rules import Atom, Order, Relation, Rule, copy_rule
from einlog.backends.sparse.storage import Trie

_WORTH_SHARING = 40_000
_UNPACKS, _TRANSPOSES = 1, 3


@dataclass(frozen=True, slots=True)
class Definition:
    """A rule that reads some growing relation, and the one that it adds to."""

    relation: Relation
    rule: Rule


def _friction(definition: Definition, lasts: Mapping[Relation, int]) -> int:
    """How far a rule is from passing whole rows from the growing relations that it reads to its head."""
    written, friction = definition.rule.head[lasts[definition.relation]], 0
    for atom in definition.rule.positive:
        if atom.relation.grows and atom.terms[lasts[atom.relation]] != written:
            friction += _TRANSPOSES if written in atom.terms else _UNPACKS
    return friction


def _homes(relations: Sequence[Relation], definitions: Sequence[Definition]) -> dict[Relation, Order]:
    """The order in which each relation is written. What matters is its last column, found by local search."""
    around: dict[Relation, list[Definition]] = {relation: [] for relation in relations}
    for definition in definitions:
        for relation in {definition.relation, *(atom.relation for atom in definition.rule.positive)} & around.keys():
            around[relation].append(definition)

    def descend(start: int) -> dict[Relation, int]:
        lasts, improved = {relation: start % len(relation.spaces) for relation in relations}, True
        while improved:
            improved = False
            for relation in reversed(relations):
                before, costs = lasts[relation], []
                for lasts[relation] in range(len(relation.spaces)):  # noqa: B020
                    costs.append(sum(_friction(definition, lasts) for definition in around[relation]))
                lasts[relation] = before if costs[before] == min(costs) else costs.index(min(costs))
                improved |= lasts[relation] != before
        return lasts

    best = min(map(descend, (-1, 0)), key=lambda lasts: sum(_friction(each, lasts) for each in definitions))
    homes = {}
    for relation, last in best.items():
        # Threads share a trie by its first column, so that is the widest.
        widths = {position: -space.width for position, space in enumerate(relation.spaces) if position != last}
        homes[relation] = (*sorted(widths, key=widths.__getitem__), last)
    return homes


class Rounds:
    """One fixpoint. Its relations end up in their `tries`, the first of which is the one that was written."""

    def __init__(self, engine: Engine, relations: Sequence[Relation], definitions: Sequence[Definition]) -> None:
        self.engine, self.homes = engine, _homes(relations, definitions)
        self.offers, self.deltas = ({relation: self._twin(relation) for relation in relations} for _ in range(2))
        for relation, home in self.homes.items():
            self._index(relation, home)
        joins = [plan for definition in definitions for plan in self._variants(definition)]
        sifts, copies = [], []
        for relation, home in self.homes.items():
            offered, delta = copy_rule(self.offers[relation]), self.deltas[relation]
            new = replace(offered, negated=(Atom(relation, offered.head),))
            sifts.append(lay_out(new, home, delta.tries[home], home, self._index))
            others = [(order, trie) for order, trie in delta.tries.items() if order != home]
            for order, trie in (*relation.tries.items(), *others):
                copies.append(lay_out(copy_rule(delta), home, trie, order, self._index))
        offers, deltas = (
            [trie for twin in twins.values() for trie in twin.tries.values()] for twins in (self.offers, self.deltas)
        )
        self.phases = [Phase.of(sifts, offers), Phase.of(copies), Phase.of(joins, deltas)]

    def _twin(self, relation: Relation) -> Relation:
        twin = replace(relation, tries={})
        self._index(twin, self.homes[relation])
        return twin

    def _index(self, relation: Relation, order: Order) -> Trie:
        if not relation.grows:
            return self.engine.index(relation, order)
        if order not in relation.tries:
            relation.tries[order] = Trie(self.engine.crew, relation.widths(order))
        return relation.tries[order]

    def _variants(self, definition: Definition) -> list[Plan]:
        """A plan for each growing atom, which starts from its delta, so that a round costs no more than its deltas."""
        rule, home, plans = definition.rule, self.homes[definition.relation], []
        columns, target = [rule.head[position] for position in home], self.offers[definition.relation].tries[home]
        for number, (relation, terms) in enumerate(rule.positive):
            if relation.grows:
                positive = (*rule.positive[:number], Atom(self.deltas[relation], terms), *rule.positive[number + 1 :])
                variant = replace(rule, positive=positive)
                start = [term for position in self.homes[relation] if (term := terms[position]) is not None]
                # The head's last variable waits, so as to go by rows, even if the delta must be transposed for that.
                if len(start) > 1 and columns[-1] in (start if len(rule.spaces) > len(start) else start[-1:]):
                    start.remove(columns[-1])
                plans.append(
                    lay_out(variant, Estimates(variant).greedy(start, columns[-1]), target, columns, self._index)
                )
        return plans

    def offer(self, relation: Relation, facts: Relation) -> None:
        home = self.homes[relation]
        self.engine.add(facts, self.offers[relation].tries[home], home)

    def count(self) -> int:
        return int(self.engine.crew.control[L.ROUNDS])

    def run(self, shown: Sequence[Relation]) -> None:
        """Run to the end, reporting the facts of some of the relations."""
        engine, crew = self.engine, self.engine.crew
        totals = [relation.tries[self.homes[relation]] for relation in shown]
        crew.detail = lambda: f"round {self.count():,}, {sum(trie.count() for trie in totals):,} facts"
        plans = [plan for phase in self.phases for plan in phase.plans]
        phases = np.array([address(phase.record) for phase in self.phases], np.int64)
        limit = _WORTH_SHARING if crew.threads > 1 else 2**62
        while crew.run(L.RUN_ROUNDS, [(engine.workers(1, plans)[0], address(phases), len(phases), limit)])[0]:
            for phase in self.phases:
                engine.run(phase, engine.workers(crew.threads, plans))
            crew.report()
