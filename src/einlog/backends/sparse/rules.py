"""Rules as the tuned path sees them: atoms over numbered variables, with nothing left but joins and comparisons."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from einlog.backends.sparse.spaces import Space
from einlog.backends.sparse.storage import Trie
from einlog.data.columns import Codes

Order: TypeAlias = tuple[int, ...]
"""The positions of a relation, from a trie's first column to its last; or a rule's variables, as they are bound."""


@dataclass(slots=True, eq=False)
class Relation:
    """Facts in some `tries`, or still to be loaded from `source`, which gives chunks of keys in such an order.

    `count` and `distinct` are estimates. A relation that `grows` is computed by the fixpoint at hand.
    """

    spaces: tuple[Space, ...]
    count: float
    distinct: tuple[float, ...]
    source: Callable[[Order], Iterable[Sequence[Codes]]] | None = None
    tries: dict[Order, Trie] = field(default_factory=dict)
    grows: bool = False

    @classmethod
    def estimated(cls, spaces: Iterable[Space], count: float, *, grows: bool = False) -> Relation:
        spaces = tuple(spaces)
        return cls(spaces, count, tuple(min(count, space.width) for space in spaces), grows=grows)

    def widths(self, order: Order) -> list[int]:
        return [self.spaces[position].width for position in order]


class Atom(NamedTuple):
    """A variable for each position, or `None` where any key will do. Only a head may repeat a variable."""

    relation: Relation
    terms: tuple[int | None, ...]

    @property
    def variables(self) -> frozenset[int]:
        return frozenset(term for term in self.terms if term is not None)


class Comparison(NamedTuple):
    """`kind` is one of the layout's, from LESS to UNEQUAL. The variables differ, and have one space."""

    kind: int
    left: int
    right: int

    @property
    def variables(self) -> frozenset[int]:
        return frozenset((self.left, self.right))


@dataclass(frozen=True, slots=True)
class Rule:
    """Every variable is in a positive atom, and every atom and the head has at least one."""

    head: tuple[int, ...]
    positive: tuple[Atom, ...]
    negated: tuple[Atom, ...] = ()
    comparisons: tuple[Comparison, ...] = ()

    @property
    def spaces(self) -> dict[int, Space]:
        """The space of each variable."""
        return {
            term: space
            for atom in self.positive
            for term, space in zip(atom.terms, atom.relation.spaces, strict=True)
            if term is not None
        }

    @property
    def grows(self) -> bool:
        return any(atom.relation.grows for atom in self.positive)


def copy_rule(relation: Relation) -> Rule:
    """The rule whose head is all of one relation, with each position as its own variable."""
    variables = tuple(range(len(relation.spaces)))
    return Rule(variables, (Atom(relation, variables),))


def trie_order(atom: Atom, order: Order) -> Order:
    """The order of the trie that an atom needs, where the variables are bound in this order."""
    levels = [len(order) if term is None else order.index(term) for term in atom.terms]
    return tuple(sorted(range(len(levels)), key=levels.__getitem__))
