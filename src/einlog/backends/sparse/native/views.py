"""A frame's own row, which starts as a copy and is narrowed in place to the candidates for one variable.

Each operation costs in proportion to the view, but for a logarithm: that is what makes a join worst-case optimal.
A view's COUNT is always right, and nothing else of an empty one is read.
"""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.machine import kernel, keys, memmove, popcount, words
from einlog.backends.sparse.native.rows import search


@kernel
def recount(frame: int) -> int:
    """Count a view of bits, and trim its window."""
    f = words(frame)
    bits, low, high, count = words(f[L.DATA]), f[L.LOW], f[L.HIGH], 0
    window = words(f[L.DATA] + 8 * low)
    for index in range(high - low):
        count += popcount(window[index])
    if count:
        while bits[low] == 0:
            low += 1
        while bits[high - 1] == 0:
            high -= 1
    f[L.COUNT], f[L.LOW], f[L.HIGH] = count, low, high
    return count


@kernel
def copy_between(frame: int, row: int, least: int, most: int) -> int:
    """Start the view as a row's keys from `least` to `most`, and return its count, as the other operations do."""
    f, r = words(frame), words(row)
    count: int = r[L.COUNT]
    if r[L.HIGH]:
        low, high = max(r[L.LOW], least >> 6), min(r[L.HIGH], (most >> 6) + 1)
        if low >= high:
            return 0
        memmove(f[L.BITS] + 8 * low, r[L.DATA] + 8 * low, 8 * (high - low))
        f[L.DATA], f[L.COUNT], f[L.LOW], f[L.HIGH] = f[L.BITS], count, low, high
        if least <= r[L.LOW] << 6 and most >= r[L.HIGH] << 6:
            return count
        if least >> 6 == low:
            words(f[L.BITS])[low] &= -1 << (least & 63)
        if most >> 6 == high - 1:
            words(f[L.BITS])[high - 1] &= ~(-2 << (most & 63))
        return recount(frame)
    data = r[L.DATA]
    start = search(data, 0, count, least) if keys(data)[0] < least else 0
    end = search(data, start, count, most + 1) if keys(data)[count - 1] > most else count
    memmove(f[L.KEYS], data + 4 * start, 4 * (end - start))
    f[L.DATA], f[L.COUNT], f[L.HIGH] = f[L.KEYS], end - start, 0
    return end - start


@kernel
def _sift_by_bits(source: int, count: int, row: int, keep: int, into: int) -> int:
    """Copy the keys that a row of bits has (`keep` 1) or lacks (0), and return how many."""
    r, out, kept = words(row), keys(into), 0
    bits, low, high = words(r[L.DATA]), r[L.LOW], r[L.HIGH]
    for index in range(count):
        key = keys(source)[index]
        word = key >> 6
        inside = (word >= low) & (word < high)
        out[kept] = key
        kept += ((bits[word if inside else low] >> (key & 63)) & inside) == keep
    return kept


@kernel
def _sift_by_keys(data: int, count: int, row: int, keep: int) -> int:
    """Likewise in place, against a sorted row: by merging if it is of a like size, and by searching if far longer."""
    mine, other, size = keys(data), words(row)[L.DATA], words(row)[L.COUNT]
    kept = index = at = 0
    leap = size > 8 * count
    while index < count and at < size:
        key = mine[index]
        if leap:
            at = min(search(other, at, size, key), size - 1)
        found = keys(other)[at]
        mine[kept] = key
        kept += (key == found) if keep else (key < found)
        index += key <= found
        at += found <= key
    if keep == 0:
        memmove(data + 4 * kept, data + 4 * index, 4 * (count - index))
        kept += count - index
    return kept


@kernel
def narrow(frame: int, row: int, keep: int) -> int:
    """Intersect the view with a row (`keep` 1), or subtract the row from it (0)."""
    f, r = words(frame), words(row)
    data, count = f[L.DATA], 0
    if f[L.HIGH] == 0:
        if r[L.HIGH]:
            count = _sift_by_bits(data, f[L.COUNT], row, keep, data)
        else:
            count = _sift_by_keys(data, f[L.COUNT], row, keep)
    elif r[L.HIGH]:
        low, high = max(f[L.LOW], r[L.LOW]), min(f[L.HIGH], r[L.HIGH])
        mine, theirs = words(data + 8 * low), words(r[L.DATA] + 8 * low)
        for index in range(high - low):
            mine[index] &= theirs[index] ^ (keep - 1)
        if keep:
            f[L.LOW], f[L.HIGH] = low, high
        return recount(frame)
    else:
        start = search(r[L.DATA], 0, r[L.COUNT], f[L.LOW] << 6)
        end = search(r[L.DATA], start, r[L.COUNT], f[L.HIGH] << 6)
        if keep == 0:
            for index in range(start, end):
                key = keys(r[L.DATA])[index]
                words(data)[key >> 6] &= ~(1 << (key & 63))
            return recount(frame)
        count = _sift_by_bits(r[L.DATA] + 4 * start, end - start, frame, 1, f[L.KEYS])
        f[L.DATA], f[L.HIGH] = f[L.KEYS], 0
    f[L.COUNT] = count
    return count


@kernel
def remove(frame: int, key: int) -> int:
    f = words(frame)
    data = f[L.DATA]
    count: int = f[L.COUNT]
    if f[L.HIGH] == 0:
        at = search(data, 0, count, key)
        if at < count and keys(data)[at] == key:
            count -= 1
            memmove(data + 4 * at, data + 4 * at + 4, 4 * (count - at))
    elif f[L.LOW] <= key >> 6 and key >> 6 < f[L.HIGH]:
        count -= (words(data)[key >> 6] >> (key & 63)) & 1
        words(data)[key >> 6] &= ~(1 << (key & 63))
    f[L.COUNT] = count
    return count
