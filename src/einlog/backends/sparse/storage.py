"""The owners of what kernels build. Dropping one frees its memory."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from einlog.backends.sparse.crew import Crew, Words, address, fill
from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native import library
from einlog.data.columns import Codes

CHUNK = 1 << 17
"""How many entries are unpacked or loaded at a time."""

_WORTH_SHARING = 50_000


def _release(records: Words, control: Words) -> None:
    """The heaps give their bytes back to `control`, which is named here to keep it alive."""
    library.call(L.RELEASE, address(records), len(records))


def in_order(columns: Sequence[Codes], widths: Sequence[int]) -> Sequence[Codes]:
    """Facts sorted, if their keys fit in a word. Then a trie is built a row at a time, and lies in memory in order."""
    shifts = [(width - 1).bit_length() for width in widths]
    if sum(shifts) > 63:
        return columns
    packed = columns[0].astype(np.int64)
    for column, shift in zip(columns[1:], shifts[1:], strict=True):
        packed <<= shift
        packed |= column
    if (packed[:-1] < packed[1:]).all():
        return columns
    packed.sort()
    ordered = []
    for shift in shifts[:0:-1]:
        ordered.append(packed & ((1 << shift) - 1))
        packed >>= shift
    return [packed, *reversed(ordered)]


class Heaps:
    """A heap for each of a crew's threads."""

    def __init__(self, crew: Crew, width: int = 0) -> None:
        self.records = np.zeros((crew.threads, L.HEAP_SIZE), np.int64)
        self.records[:, L.HEAP_CONTROL], self.records[:, L.WORD_LIMIT] = address(crew.control), (width + 63) // 64
        weakref.finalize(self, _release, self.records, crew.control).atexit = False


class Trie:
    """A relation's facts, with the columns in one order. Only the crew that made it may write to it."""

    def __init__(self, crew: Crew, widths: Sequence[int]) -> None:
        self.widths = tuple(widths)
        size = self.widths[0] if len(widths) > 1 else 0
        crew.reserve(8.0 * size)
        self._heaps, self._table = Heaps(crew, max(widths)), np.zeros(size, np.int64)
        fields = {L.ARITY: len(widths), L.TABLE_WIDTH: size, L.LAST_WIDTH: widths[-1], L.PARTS: crew.threads}
        self._record = fill(np.zeros(L.TRIE_SIZE, np.int64), {**fields, L.TABLE: self._table})
        self._record[L.HEAPS] = address(self._heaps.records)
        self.address = address(self._record)
        self.root = self.address + 8 * L.ROOT

    def first_keys(self) -> int:
        return int(self._record[L.ROOT + L.COUNT])

    def count(self) -> int:
        return self.first_keys() if len(self.widths) == 1 else int(self._heaps.records[:, L.FACTS].sum())

    def load(self, crew: Crew, columns: Sequence[Codes]) -> None:
        for start in range(0, len(columns[0]), CHUNK):
            part = [np.ascontiguousarray(column[start : start + CHUNK], np.int64) for column in columns]
            pointers, count = np.array([address(column) for column in part], np.int64), len(part[0])
            workers = crew.workers(crew.threads if count > _WORTH_SHARING else 1, max(self.widths), len(part))
            calls = [(worker, self.address, address(pointers), count) for worker in workers]
            if len(calls) > 1:
                crew.run(L.LOAD, calls)
            else:
                library.call(L.LOAD, *calls[0])
            library.call(L.SEAL, workers[0], self.address)
            crew.check()

    def columns(self, depth: int = -1, key: int = 0) -> Iterator[Words]:
        """The facts in order, a chunk at a time, with a row for each column; or those with one key at one depth."""
        arity, count = len(self.widths), self.count()
        longest = min(count, self.widths[-1])
        room = max(min(count, CHUNK), longest)
        state = np.zeros(3 + 2 * arity, np.int64)
        state[1:5] = depth, key, self.root, -1
        spare = np.empty(longest + 1, np.int32)
        while count and state[0] >= 0:
            out = np.empty((arity, room), np.int64)
            if found := library.call(L.UNPACK, self.address, address(state), address(out), room, address(spare)):
                yield out[:, :found]


class Tries(dict[tuple[int, ...], Trie]):
    """A tensor's tries, by the order of their columns. A copy of the tensor gets none, since they hold addresses."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Tries, ()
