"""Operators that any program may name. None reads a file, reaches the network or loads a model."""

from __future__ import annotations

from collections.abc import Mapping

from einlog.operators.operator import Operator


def edit_distance(first: str, second: str) -> int:
    """The fewest insertions, deletions and replacements of a character that turn one string into the other."""
    row = list(range(len(second) + 1))
    for i, left in enumerate(first, 1):
        above, row = row, [i]
        for j, right in enumerate(second):
            row.append(min(above[j] + (left != right), above[j + 1] + 1, row[j] + 1))
    return row[-1]


BUILT_IN: Mapping[str, Operator] = {"edit_distance": Operator(edit_distance, batched=False)}
