"""The small dense keys that kernels need, for the codes of one domain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from einlog.data.columns import Codes
from einlog.kernels.rows import unique


@dataclass(frozen=True, slots=True, eq=False)
class Space:
    """Keys from 0 to `width`, in the order of their codes. With no `codes`, each key is its own code."""

    width: int
    codes: Codes | None = None

    @classmethod
    def of(cls, columns: Sequence[Codes]) -> Space:
        """The space that numbers just the codes in some columns."""
        codes = unique(np.concatenate(columns))
        return cls(len(codes), codes)

    def encode(self, codes: Codes) -> Codes:
        """The keys of codes that are all in the space."""
        return codes if self.codes is None else np.searchsorted(self.codes, codes)

    def decode(self, keys: Codes) -> Codes:
        return keys if self.codes is None else self.codes[keys]

    def find(self, code: int) -> int | None:
        if self.codes is None:
            return code if 0 <= code < self.width else None
        key = int(np.searchsorted(self.codes, code))
        return key if key < self.width and self.codes[key] == code else None

    def limits(self) -> tuple[int, int]:
        """The least and the greatest code."""
        return (0, self.width - 1) if self.codes is None else (int(self.codes[0]), int(self.codes[-1]))
