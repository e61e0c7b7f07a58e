"""The threads that run kernels for one node, and the memory that they share.

Long kernels never run on the calling thread. It waits instead, so that it can show progress and take Ctrl-C.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native import library
from einlog.kernels.context import Context

Words: TypeAlias = NDArray[np.int64]

_MOST_THREADS = 64
_SECONDS_BETWEEN_REPORTS = 0.1


def address(array: NDArray[Any]) -> int:
    """Where a contiguous array's data is. The caller keeps the array alive for as long as a kernel may use it."""
    assert array.flags.c_contiguous
    return array.ctypes.data


def fill(record: Words, fields: Mapping[int, int | NDArray[Any]]) -> Words:
    """Set some fields of a record. An array stands for its address."""
    for field, value in fields.items():
        record[field] = address(value) if isinstance(value, np.ndarray) else value
    return record


class Crew:
    def __init__(self, context: Context, label: str) -> None:
        library.load(context.progress)
        self.context, self.label = context, label or "a relation"
        self.threads = max(1, min(context.settings.threads, _MOST_THREADS))
        self.control = fill(np.zeros(L.CONTROL_SIZE, np.int64), {L.BUDGET: min(int(context.settings.memory), 2**62)})
        self.detail: Callable[[], str] = str
        self._pool = ThreadPoolExecutor(self.threads, "einlog")
        self._workers: list[int] = []
        self._records: list[Words] = []
        self._width = self._levels = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False)
        self.detail = str

    def reserve(self, size: float) -> None:
        """Refuse to allocate more than the heaps have left of the budget."""
        self.context.reserve(size + int(self.control[L.ALLOCATED]), f"computing {self.label}")

    def check(self) -> None:
        if self.control[L.STOP] == L.OVER_BUDGET:
            # A heap may also have been refused by the system, within the budget.
            self.reserve(max(0, self.context.settings.memory + 1 - int(self.control[L.ALLOCATED])))

    def report(self) -> None:
        self.context.progress.update(self.label, self.detail())

    def run(self, operation: int, calls: Sequence[Sequence[int]]) -> list[int]:
        """Run an operation once for each list of arguments, all at once."""
        running: list[Future[int]] = []
        try:
            for arguments in calls:
                running.append(self._pool.submit(library.call, operation, *arguments))
            while wait(running, _SECONDS_BETWEEN_REPORTS).not_done:
                self.report()
        except BaseException:
            # The kernels must end before the memory that they use is freed, whatever else is raised meanwhile.
            self.control[L.STOP] = L.INTERRUPTED
            while True:
                with suppress(KeyboardInterrupt):
                    self._pool.shutdown(wait=True)
                    break
            raise
        self.check()
        return [future.result() for future in running]

    def workers(self, team: int, width: int, levels: int) -> list[int]:
        """The records of a team of workers, with room for keys below `width` and for joins of so many levels."""
        if width > self._width or levels > self._levels:
            self._width, self._levels = max(width, self._width), max(levels, self._levels, 4)
            self._workers, self._records = [], []
        while len(self._workers) < team:
            self._add_worker()
        for record in self._records[:team]:
            record[L.TEAM] = team
        return self._workers[:team]

    def _add_worker(self) -> None:
        levels, key_words, bit_words = self._levels, self._width // 2 + 2, self._width // 64 + 2
        sizes = {
            L.SPARE: key_words,
            L.SUM: bit_words,
            L.MARKS: bit_words // 64 + 2,
            L.PREFIX: levels,
            L.BOUND: levels,
            L.CURSORS: levels,
        }
        frames = L.WORKER_SIZE + sum(sizes.values())
        buffers = frames + levels * L.FRAME_SIZE
        size = buffers + levels * (key_words + bit_words)
        self.reserve(8.0 * size)
        scratch = np.zeros(size, np.int64)
        start, at = address(scratch), L.WORKER_SIZE
        for field, words in sizes.items():
            scratch[field] = start + 8 * at
            at += words
        fill(scratch, {L.CONTROL: self.control, L.PART: len(self._workers), L.FRAMES: start + 8 * frames})
        each = start + 8 * (buffers + np.arange(levels) * (key_words + bit_words))
        table = scratch[frames:buffers].reshape(levels, L.FRAME_SIZE)
        table[:, L.KEYS], table[:, L.BITS] = each, each + 8 * key_words
        self._workers.append(start)
        self._records.append(scratch)
