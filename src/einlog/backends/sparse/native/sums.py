"""A worker's sum: a bit set in which many rows are united before they are stored as one.

Its words are marked as they are used, so reading and clearing it cost what was added, not the domain's width.
"""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.heaps import zero
from einlog.backends.sparse.native.machine import kernel, keys, lowest_bit, popcount, words
from einlog.backends.sparse.native.tries import child
from einlog.backends.sparse.native.views import recount


@kernel
def _mark_words(marks: int, low: int, high: int) -> int:
    for index in range(low >> 6, ((high - 1) >> 6) + 1):
        start, end = max(low - (index << 6), 0), min(high - 1 - (index << 6), 63)
        words(marks)[index] |= (-1 << start) & ~(-2 << end)
    return 0


@kernel
def _widen(worker: int, low: int, high: int) -> int:
    w = words(worker)
    w[L.SUM_LOW], w[L.SUM_HIGH] = min(w[L.SUM_LOW], low) if w[L.SUM_HIGH] else low, max(w[L.SUM_HIGH], high)
    return 0


@kernel
def add_keys(worker: int, listed: int, count: int) -> int:
    """Add some keys, in any order."""
    bits, marks = words(words(worker)[L.SUM]), words(words(worker)[L.MARKS])
    least = most = keys(listed)[0]
    for index in range(count):
        key = keys(listed)[index]
        least, most = min(least, key), max(most, key)
        old = bits[key >> 6]
        bits[key >> 6] = old | 1 << (key & 63)
        if old == 0:
            marks[key >> 12] |= 1 << ((key >> 6) & 63)
    return _widen(worker, least >> 6, (most >> 6) + 1)


@kernel
def add_to_sum(worker: int, row: int) -> int:
    w, r = words(worker), words(row)
    low, high = r[L.LOW], r[L.HIGH]
    if high == 0:
        return add_keys(worker, r[L.DATA], r[L.COUNT])
    target, source = words(w[L.SUM] + 8 * low), words(r[L.DATA] + 8 * low)
    for index in range(high - low):
        target[index] |= source[index]
    _mark_words(w[L.MARKS], low, high)
    return _widen(worker, low, high)


@kernel
def add_children(worker: int, descent: int, listed: int, count: int) -> int:
    """Add the row under each of some keys, and return the work done. Words are marked after, all at once if close."""
    w, step = words(worker), words(descent)
    parent, trie, bits = words(w[L.CURSORS])[step[0]], step[2], words(w[L.SUM])
    least, most, added = 1 << 40, -1, 0
    for at in range(count):
        row = child(parent, trie, keys(listed)[at])
        members, size = keys(words(row)[L.DATA]), words(row)[L.COUNT]
        if words(row)[L.HIGH]:
            add_to_sum(worker, row)
            continue
        least, most, added = min(least, members[0]), max(most, members[size - 1]), added + size
        for index in range(size):
            bits[members[index] >> 6] |= 1 << (members[index] & 63)
    if added:
        low, high = least >> 6, (most >> 6) + 1
        _widen(worker, low, high)
        if high - low <= 4 * added:
            _mark_words(w[L.MARKS], low, high)
        else:
            for at in range(count):
                r = words(child(parent, trie, keys(listed)[at]))
                for index in range(0 if r[L.HIGH] else r[L.COUNT]):
                    word = keys(r[L.DATA])[index] >> 6
                    words(w[L.MARKS])[word >> 6] |= 1 << (word & 63)
    return count + added // 8


@kernel
def view_sum(worker: int, frame: int) -> int:
    """Make a frame's view the sum, in the form that suits it, and return its count. `clear_sum` must follow."""
    w, f = words(worker), words(frame)
    bits, marks, low, high = words(w[L.SUM]), words(w[L.MARKS]), w[L.SUM_LOW], w[L.SUM_HIGH]
    first, end, marked, count = low >> 6, ((high - 1) >> 6) + 1, 0, 0
    for index in range(end - first):
        marked += popcount(words(w[L.MARKS] + 8 * first)[index])
    if 4 * marked >= high - low:
        f[L.DATA], f[L.LOW], f[L.HIGH] = w[L.SUM], low, high
        zero(w[L.MARKS] + 8 * first, end - first)
        return recount(frame)
    out = keys(f[L.KEYS])
    for index in range(first, end):
        while marks[index]:
            at = (index << 6) + lowest_bit(marks[index])
            marks[index] &= marks[index] - 1
            word = bits[at]
            bits[at] = 0
            while word:
                out[count] = (at << 6) + lowest_bit(word)
                count += 1
                word &= word - 1
    f[L.DATA], f[L.COUNT], f[L.HIGH] = f[L.KEYS], count, 0
    return count


@kernel
def clear_sum(worker: int, frame: int) -> int:
    w, f = words(worker), words(frame)
    if f[L.HIGH]:
        zero(w[L.SUM] + 8 * f[L.LOW], f[L.HIGH] - f[L.LOW])
    w[L.SUM_HIGH] = 0
    return 0
