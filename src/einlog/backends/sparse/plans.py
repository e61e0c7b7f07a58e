"""Lays a rule out as the record that the join kernel follows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from einlog.backends.sparse.crew import Words, address
from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.rules import Order, Relation, Rule, trie_order
from einlog.backends.sparse.storage import Trie

_MIRRORED = {L.LESS: L.GREATER, L.AT_MOST: L.AT_LEAST, L.AT_LEAST: L.AT_MOST, L.GREATER: L.LESS}


@dataclass(frozen=True, slots=True)
class Plan:
    """`keeps` holds what the record points to. A worker needs room for `width` keys and `levels` cursors."""

    record: Words
    keeps: tuple[object, ...]
    width: int
    levels: int


def _output(written: Sequence[int], levels: int) -> dict[int, int]:
    """How a join writes its target, given the level at which each of the target's columns is bound."""
    *prefix, last = written
    mode, flush = L.BY_KEY, -1
    if last == levels - 1 and last not in prefix:
        # Rows that land on one prefix in a run are united in a scratch bit set first.
        flush = max(prefix, default=-1)
        mode = L.BY_ROW if flush == levels - 2 else L.BY_SUM
    return {L.MODE: mode, L.FLUSH: flush, L.DEEPEST: max(written), L.OWNER: prefix[0] if prefix else 0}


def _is_product(inner: list[list[int]], last: list[list[int]]) -> bool:
    """Whether the last level is just the row under the key of the level before."""
    descents = inner[L.DESCENTS]
    return len(descents) == 3 and last[L.MEET] == [descents[1]] and not last[L.EXCEPT] and not last[L.LIMITS]


def lay_out(
    rule: Rule, order: Order, target: Trie | Words, columns: Sequence[int], index: Callable[[Relation, Order], Trie]
) -> Plan:
    """The plan that binds variables in an order, and writes those of `columns` to a trie.

    If the target is an array, it counts the bindings for each key of the first variable instead.
    """
    atoms = rule.positive + rule.negated
    tries = [index(atom.relation, trie_order(atom, order)) for atom in atoms]
    lists: list[list[list[int]]] = [[[] for _ in range(L.LEVEL_END)] for _ in order]
    cursors = len(atoms)
    for number, (atom, trie) in enumerate(zip(atoms, tries, strict=True)):
        cursor, positive = number, number < len(rule.positive)
        *upper, lowest = sorted(map(order.index, atom.variables))
        for level in upper:
            if positive:
                lists[level][L.MEET].append(cursor)
            lists[level][L.DESCENTS] += [cursor, cursors, trie.address if cursor == number else 0]
            cursor, cursors = cursors, cursors + 1
        lists[lowest][L.MEET if positive else L.EXCEPT].append(cursor)
    for kind, left, right in rule.comparisons:
        first, second = order.index(left), order.index(right)
        limit = [kind, second] if first > second else [_MIRRORED.get(kind, kind), first]
        lists[max(first, second)][L.LIMITS] += limit

    written = [order.index(variable) for variable in columns]
    fields = {L.LEVELS: len(order), L.ROOT_COUNT: len(atoms), L.REQUIRED: len(rule.positive), L.STEPS: L.PLAN_SIZE}
    if isinstance(target, Trie):
        fields |= {L.TARGET: target.address, **_output(written, len(order))}
    else:
        fields |= {L.TARGET: address(target), L.MODE: L.BY_COUNT, L.FLUSH: -1, L.DEEPEST: 0, L.OWNER: 0}
    fields[L.PRODUCT] = fields[L.MODE] == L.BY_SUM and _is_product(*lists[-2:])
    words = [0] * (L.PLAN_SIZE + L.LEVEL_SIZE * len(order))
    for field, items in ((L.HEAD, written), (L.ROOTS, [trie.root for trie in tries])):
        fields[field] = len(words)
        words += items
    for level, sections in enumerate(lists):
        for section, items in enumerate([*sections, []]):
            words[L.PLAN_SIZE + L.LEVEL_SIZE * level + section] = len(words)
            words += items
    words[: L.PLAN_SIZE] = [fields[field] for field in range(L.PLAN_SIZE)]
    width = max(space.width for space in rule.spaces.values())
    return Plan(np.array(words, np.int64), (target, *tries), width, max(cursors, len(order), len(written)))


@dataclass(frozen=True, slots=True)
class Phase:
    """Plans that may run together, and the tries to empty after them."""

    record: Words
    plans: tuple[Plan, ...]

    @classmethod
    def of(cls, plans: Sequence[Plan], emptied: Sequence[Trie] = ()) -> Phase:
        words = [
            len(plans),
            len(emptied),
            *(address(plan.record) for plan in plans),
            *(trie.address for trie in emptied),
        ]
        return cls(np.array(words, np.int64), tuple(plans))
