"""Numbers for the distinct rows of some columns of codes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from einlog.data.columns import Codes
from einlog.data.dictionaries import Mask
from einlog.kernels.rows import Packing


class Numbering:
    """Numbers the rows of several tables together, from 0 to `count`. `keys` holds the row that each number stands for.

    Each table comes with its length, since it may have no columns. `numbers` has each table's numbers.
    """

    def __init__(self, tables: Sequence[tuple[Sequence[Codes], int]]) -> None:
        lengths = [rows for _, rows in tables]
        columns = [np.concatenate(column) for column in zip(*(table for table, _ in tables), strict=True)]
        self._packing = packing = Packing(columns, sum(lengths))
        self._table: Codes | None = None
        if packing.space <= 4 * sum(lengths):
            present = np.zeros(packing.space, np.bool_)
            present[packing.packed] = True
            self._distinct = np.flatnonzero(present)
            self._table = np.full(packing.space, -1, np.int64)
            self._table[self._distinct] = np.arange(len(self._distinct))
            numbers = self._table[packing.packed]
        else:
            self._distinct, numbers = np.unique(packing.packed, return_inverse=True)
        self.count, self.keys = len(self._distinct), packing.unpack(self._distinct)
        self.numbers = np.split(numbers, np.cumsum(lengths)[:-1])

    def find(self, columns: Sequence[Codes], rows: int) -> tuple[Codes, Mask]:
        """The numbers of some other rows, and which have one."""
        if not self.count:
            return np.zeros(rows, np.int64), np.zeros(rows, np.bool_)
        packed, fits = self._packing.pack(columns, rows)
        if self._table is not None:
            numbers = self._table[packed]
            return numbers, fits & (numbers >= 0)
        numbers = np.minimum(np.searchsorted(self._distinct, packed), self.count - 1)
        return numbers, fits & (self._distinct[numbers] == packed)
