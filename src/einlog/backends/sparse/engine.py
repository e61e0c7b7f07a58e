"""Runs rules that are not recursive, and keeps the tries that they read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from einlog.backends.sparse.crew import Crew, Words, address
from einlog.backends.sparse.decompose import decompose
from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native import library
from einlog.backends.sparse.ordering import Estimates
from einlog.backends.sparse.plans import Phase, Plan, lay_out
from einlog.backends.sparse.rules import Order, Relation, Rule, copy_rule
from einlog.backends.sparse.spaces import Space
from einlog.backends.sparse.storage import Trie

_WORTH_SHARING = 5_000


class Engine:
    def __init__(self, crew: Crew, unit: Relation) -> None:
        self.crew, self.unit = crew, unit
        self.joins = 0

    def workers(self, team: int, plans: Sequence[Plan]) -> list[int]:
        return self.crew.workers(team, max(plan.width for plan in plans), max(plan.levels for plan in plans))

    def run(self, phase: Phase, workers: Sequence[int]) -> None:
        self.crew.run(L.RUN_PHASE, [(worker, address(phase.record)) for worker in workers])
        library.call(L.END_PHASE, workers[0], address(phase.record))
        self.crew.check()

    def _team(self, rule: Rule) -> int:
        return self.crew.threads if sum(atom.relation.count for atom in rule.positive) > _WORTH_SHARING else 1

    def _write(self, rule: Rule, order: Order, trie: Trie, columns: Sequence[int]) -> None:
        plan = lay_out(rule, order, trie, columns, self.index)
        self.run(Phase.of([plan]), self.workers(self._team(rule), [plan]))

    def add(self, relation: Relation, trie: Trie, order: Order) -> None:
        """Add a relation's facts to a trie whose columns are in some order."""
        if not relation.count:
            return
        if relation.tries:
            # The columns of a trie with the same last one can be copied a row at a time.
            known = max(list(relation.tries), key=lambda columns: columns[-1] == order[-1])
            self._write(copy_rule(relation), known, trie, order)
            return
        assert relation.source is not None
        for keys in relation.source(order):
            trie.load(self.crew, keys)

    def index(self, relation: Relation, order: Order) -> Trie:
        if order not in relation.tries:
            trie = Trie(self.crew, relation.widths(order))
            self.add(relation, trie, order)
            relation.tries[order] = trie
        return relation.tries[order]

    def _result(self, spaces: Sequence[Space], trie: Trie, order: Order) -> Relation:
        result = Relation.estimated(spaces, trie.count())
        distinct = list(result.distinct)
        distinct[order[0]] = trie.first_keys()
        return replace(result, distinct=tuple(distinct), tries={order: trie})

    def join(self, rule: Rule) -> Relation:
        """Run a rule whole. Its result is stored in the order in which its variables are bound."""
        order, spaces = Estimates(rule).best(), rule.spaces
        head = [spaces[variable] for variable in rule.head]
        columns = tuple(sorted(range(len(rule.head)), key=lambda position: order.index(rule.head[position])))
        trie = Trie(self.crew, [head[position].width for position in columns])
        if all(atom.relation.count for atom in rule.positive):
            self.crew.detail = lambda: f"{trie.count():,} facts"
            self._write(rule, order, trie, [rule.head[position] for position in columns])
            self.joins += 1
        return self._result(head, trie, columns)

    def derive(self, rule: Rule) -> Relation:
        return self.join(decompose(rule, self.unit, self.join))

    def unite(self, relations: Sequence[Relation]) -> Relation:
        largest = max(relations, key=lambda relation: relation.count)
        order = next(iter(list(largest.tries)), tuple(range(len(largest.spaces))))
        trie = Trie(self.crew, largest.widths(order))
        for relation in relations:
            self.add(relation, trie, order)
        return self._result(largest.spaces, trie, order)

    def tally(self, rule: Rule, first: int | None) -> Words:
        """The number of bindings of all of a rule's two or more variables, for each key of one: `first`, if given."""
        estimates = Estimates(replace(rule, head=tuple(rule.spaces)))
        order = estimates.best(first)
        counts = np.zeros(estimates.spaces[order[0]].width, np.int64)
        plan = lay_out(rule, order, counts, (), self.index)
        phase = Phase.of([plan])
        self.crew.detail = lambda: f"counting, {counts.sum():,} so far"
        self.crew.run(
            L.RUN_PHASE, [(worker, address(phase.record)) for worker in self.workers(self._team(rule), [plan])]
        )
        return counts
