"""Memory for rows: handed out in order from slabs, and taken back all at once."""

from __future__ import annotations

import sys

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.machine import fetch_add, free, kernel, madvise, malloc, words

_NEXT, _BYTES = 0, 1
_HEADER = 16
_SMALLEST, _LARGEST = 1 << 12, 1 << 24
_HUGE_PAGE, _MADV_HUGEPAGE = 1 << 21, 14

if sys.platform == "linux":

    @kernel
    def _advise(slab: int, size: int) -> int:
        """Ask for huge pages: filling small ones spends longer in faults than in joins."""
        start = (slab + _HUGE_PAGE - 1) & -_HUGE_PAGE
        if slab + size - start >= _HUGE_PAGE:
            madvise(start, (slab + size - start) & -_HUGE_PAGE, _MADV_HUGEPAGE)
        return 0

else:

    @kernel
    def _advise(slab: int, size: int) -> int:
        return 0


@kernel
def allocate(heap: int, size: int) -> int:
    """Some bytes, not zeroed. Past the budget it stops the job and returns 0, and its caller changes nothing."""
    h = words(heap)
    size = (size + 7) & -8
    if h[L.FREE] + size > h[L.END]:
        current = h[L.SLAB] if h[L.SLAB] else heap
        slab = words(current)[_NEXT]
        if slab == 0 or words(slab)[_BYTES] < size + _HEADER:
            grown = min(2 * words(current)[_BYTES], _LARGEST) if h[L.SLAB] else _SMALLEST
            wanted = max(size + _HEADER, grown)
            control = h[L.HEAP_CONTROL]
            within = fetch_add(control + 8 * L.ALLOCATED, wanted) + wanted <= words(control)[L.BUDGET]
            new = malloc(wanted) if within else 0
            if new == 0:
                words(control)[L.STOP] = L.OVER_BUDGET
                return 0
            _advise(new, wanted)
            words(new)[_NEXT] = slab
            words(new)[_BYTES] = wanted
            words(current)[_NEXT] = new
            slab = new
        h[L.SLAB] = slab
        h[L.FREE] = slab + _HEADER
        h[L.END] = slab + words(slab)[_BYTES]
    address: int = h[L.FREE]
    h[L.FREE] = address + size
    return address


@kernel
def zero(address: int, count: int) -> int:
    for index in range(count):
        words(address)[index] = 0
    return 0


@kernel
def rewind(heap: int) -> int:
    """Take back everything, and keep the slabs for what comes next."""
    h = words(heap)
    h[L.SLAB] = h[L.FREE] = h[L.END] = h[L.FACTS] = 0
    return zero(heap + 8 * L.FRESH, L.ROW_SIZE)


@kernel
def release(heaps: int, count: int) -> int:
    for part in range(count):
        h = words(heaps + 8 * L.HEAP_SIZE * part)
        while h[L.FIRST_SLAB]:
            slab = h[L.FIRST_SLAB]
            h[L.FIRST_SLAB] = words(slab)[_NEXT]
            fetch_add(h[L.HEAP_CONTROL] + 8 * L.ALLOCATED, -words(slab)[_BYTES])
            free(slab)
    return 0
