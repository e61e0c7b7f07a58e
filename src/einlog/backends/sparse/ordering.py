"""The order in which a join binds its variables. Costs are rough nanoseconds, good only for comparing."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import permutations
from math import prod, sqrt

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.rules import Atom, Order, Rule, trie_order

_BINDING, _EMISSION, _INDEXING = 10.0, 40.0, 30.0
_MOST_TO_PERMUTE, _MOST_STARTS = 4, 8


def _projected(atom: Atom, variables: frozenset[int]) -> float:
    """How many facts an atom has on some of its variables."""
    relation = atom.relation
    spans = (
        max(1.0, distinct) for term, distinct in zip(atom.terms, relation.distinct, strict=True) if term in variables
    )
    return min(max(1.0, relation.count), prod(spans, start=1.0))


class Estimates:
    """How many bindings one rule has, as its variables are bound."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.spaces = rule, rule.spaces
        self._atoms = {variable: [atom for atom in rule.positive if variable in atom.terms] for variable in self.spaces}
        self._known: dict[tuple[int, frozenset[int]], tuple[float, float]] = {}

    def fanout(self, variable: int, bound: frozenset[int]) -> tuple[float, float]:
        """For each binding so far: the length of the shortest row that offers the variable, and how many keys pass."""
        if (variable, bound) not in self._known:
            after, alone = bound | {variable}, frozenset([variable])
            offers = sorted(
                (_projected(atom, after) / _projected(atom, bound), _projected(atom, alone))
                for atom in self._atoms[variable]
            )
            # Real data clusters, so further rows remove far less than independence would have it.
            passing = offers[0][0] * prod(sqrt(min(1.0, length / keys)) for length, keys in offers[1:])
            if any(
                c.kind == L.EQUAL and variable in c.variables and c.variables <= after for c in self.rule.comparisons
            ):
                self._known[variable, bound] = 1.0, min(1.0, passing)
            else:
                self._known[variable, bound] = offers[0][0], passing
        return self._known[variable, bound]

    def greedy(self, start: Iterable[int] = (), last: int | None = None) -> Order:
        """Continue an order by the least fanout. `last` waits, unless a cross product would be the price."""
        order = list(start)
        while rest := [variable for variable in self.spaces if variable not in order]:
            bound = frozenset(order)
            fanouts = {variable: self.fanout(variable, bound)[1] for variable in rest}
            near = [v for v in rest if fanouts[v] <= 1 or any(atom.variables & bound for atom in self._atoms[v])]
            order.append(min(near or rest, key=lambda variable: (variable == last, fanouts[variable])))
        return tuple(order)

    def size(self) -> float:
        order = self.greedy()
        return prod(self.fanout(variable, frozenset(order[:level]))[1] for level, variable in enumerate(order))

    def cost(self, order: Order) -> float:
        head, sizes, cost = self.rule.head, [1.0], 0.0
        for level, variable in enumerate(order):
            offered, passing = self.fanout(variable, frozenset(order[:level]))
            cost += sizes[-1] * (_BINDING + min(offered, self.spaces[variable].width / 128))
            sizes.append(sizes[-1] * passing)
        written = [level for level, variable in enumerate(order) if variable in head]
        if written[-1] == len(order) - 1 and head.count(order[-1]) == 1:
            written.pop()
        rows = sizes[written[-1] + 1] if written else 1.0
        needed = {(atom.relation, trie_order(atom, order)) for atom in self.rule.positive + self.rule.negated}
        indexed = sum(relation.count for relation, columns in needed if columns not in relation.tries)
        return cost + _EMISSION * rows + _INDEXING * indexed

    def best(self, first: int | None = None) -> Order:
        """The cheapest order, perhaps from a given variable, for a head that may be stored in any."""
        if len(self.spaces) <= _MOST_TO_PERMUTE:
            return min((order for order in permutations(self.spaces) if first in (None, order[0])), key=self.cost)
        narrowest = sorted(self.spaces, key=lambda variable: self.fanout(variable, frozenset())[1])
        starts = narrowest[:_MOST_STARTS] if first is None else [first]
        lasts = [None, *self.rule.head[-_MOST_TO_PERMUTE:]]
        return min(dict.fromkeys(self.greedy([start], last) for start in starts for last in lasts), key=self.cost)
