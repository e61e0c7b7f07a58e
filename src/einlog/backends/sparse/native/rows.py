"""Sets of keys: a sorted array while sparse, and a window of bits once dense."""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.heaps import allocate, zero
from einlog.backends.sparse.native.machine import kernel, keys, lowest_bit, memmove, popcount, words

_HALF = (1 << 32) - 1


@kernel
def first_word(row: int) -> int:
    """Of a row that is not empty; likewise `end_word`."""
    r = words(row)
    word: int = r[L.LOW] if r[L.HIGH] else keys(r[L.DATA])[0] >> 6
    return word


@kernel
def end_word(row: int) -> int:
    r = words(row)
    word: int = r[L.HIGH] if r[L.HIGH] else (keys(r[L.DATA])[r[L.COUNT] - 1] >> 6) + 1
    return word


@kernel
def search(data: int, low: int, high: int, key: int) -> int:
    """The first place from `low` to `high` of a sorted array whose key is at least this one."""
    while low < high:
        middle = (low + high) >> 1
        below = keys(data)[middle] < key
        low = middle + 1 if below else low
        high = high if below else middle
    return low


@kernel
def list_keys(row: int, into: int) -> int:
    """Write a row's keys in order, and return how many."""
    r = words(row)
    count: int = r[L.COUNT]
    if r[L.HIGH] == 0:
        memmove(into, r[L.DATA], 4 * count)
        return count
    bits, out, at = words(r[L.DATA]), keys(into), 0
    for index in range(r[L.LOW], r[L.HIGH]):
        word = bits[index]
        while word:
            out[at] = (index << 6) + lowest_bit(word)
            at += 1
            word &= word - 1
    return count


@kernel
def set_bits(data: int, row: int) -> int:
    """Add a row to a bit set that covers it, and return how many keys were new."""
    r, bits, added = words(row), words(data), 0
    if r[L.HIGH]:
        target, source = words(data + 8 * r[L.LOW]), words(r[L.DATA] + 8 * r[L.LOW])
        for index in range(r[L.HIGH] - r[L.LOW]):
            added += popcount(source[index] & ~target[index])
            target[index] |= source[index]
    else:
        listed = keys(r[L.DATA])
        for index in range(r[L.COUNT]):
            key = listed[index]
            added += 1 - ((bits[key >> 6] >> (key & 63)) & 1)
            bits[key >> 6] |= 1 << (key & 63)
    return added


@kernel
def _reshape(heap: int, row: int, low: int, high: int, extra: int) -> int:
    """Move a row to storage that can take `extra` more keys from the words `low` to `high`, in the form that suits.

    Either form at least doubles, and bits give way only at half the density at which they took over.
    """
    r = words(row)
    count = r[L.COUNT]
    need, floor, ceiling = count + extra, low, high
    if count:
        first, end = first_word(row), end_word(row)
        low, high = min(low, first), max(high, end)
        floor = max(0, 2 * low - high) if low < first else low
        ceiling = max(high, min(words(heap)[L.WORD_LIMIT], 2 * high - low)) if high > end else high
        if r[L.HIGH]:
            floor, ceiling = min(floor, r[L.ROOM] >> 32), max(ceiling, r[L.ROOM] & _HALF)
    dense = 4 * need >= high - low if r[L.HIGH] else 2 * need >= max(high - low, 8)
    room = 2 * need if count else max(need, 2)
    data = allocate(heap, 8 * (ceiling - floor) if dense else 4 * room)
    if data == 0:
        return 0
    if dense:
        zero(data, ceiling - floor)
        data -= 8 * floor
        set_bits(data, row)
        r[L.LOW], r[L.HIGH], r[L.ROOM] = low, high, floor << 32 | ceiling
    else:
        list_keys(row, data)
        r[L.LOW], r[L.HIGH], r[L.ROOM] = 0, 0, room
    r[L.DATA] = data
    return 1


@kernel
def _make_room(heap: int, row: int, low: int, high: int, extra: int) -> int:
    r = words(row)
    if r[L.HIGH] == 0:
        if r[L.COUNT] + extra <= r[L.ROOM]:
            return 1
    elif low >= r[L.ROOM] >> 32 and high <= r[L.ROOM] & _HALF:
        r[L.LOW], r[L.HIGH] = min(low, r[L.LOW]), max(high, r[L.HIGH])
        return 1
    return _reshape(heap, row, low, high, extra)


@kernel
def insert(heap: int, row: int, key: int) -> int:
    """Add a key, and return 1 if it was new."""
    r = words(row)
    if _make_room(heap, row, key >> 6, (key >> 6) + 1, 1) == 0:
        return 0
    data, count = r[L.DATA], r[L.COUNT]
    if r[L.HIGH]:
        if (words(data)[key >> 6] >> (key & 63)) & 1:
            return 0
        words(data)[key >> 6] |= 1 << (key & 63)
    else:
        at = count
        if count and keys(data)[count - 1] >= key:
            at = search(data, 0, count, key)
            if keys(data)[at] == key:
                return 0
            memmove(data + 4 * at + 4, data + 4 * at, 4 * (count - at))
        keys(data)[at] = key
    r[L.COUNT] = count + 1
    return 1


@kernel
def _merge(data: int, count: int, other: int, extra: int) -> int:
    """Merge sorted keys into a sorted array with room for them all, from the back, and return the new length."""
    mine, theirs = keys(data), keys(other)
    end = at = count + extra
    while count and extra:
        left, right = mine[count - 1], theirs[extra - 1]
        at -= 1
        mine[at] = max(left, right)
        count -= left >= right
        extra -= right >= left
    memmove(data, other, 4 * extra)
    if at > count + extra:
        memmove(data + 4 * (count + extra), data + 4 * at, 4 * (end - at))
    return count + extra + end - at


@kernel
def unite(heap: int, row: int, source: int, spare: int) -> int:
    """Add the keys of a row that is not empty, and return how many were new."""
    r, s = words(row), words(source)
    count, extra = r[L.COUNT], s[L.COUNT]
    if _make_room(heap, row, first_word(source), end_word(source), extra) == 0:
        return 0
    if r[L.HIGH]:
        r[L.COUNT] += set_bits(r[L.DATA], source)
    elif count == 0:
        r[L.COUNT] = list_keys(source, r[L.DATA])
    else:
        list_keys(source, spare)
        if 32 * extra < count:
            for index in range(extra):
                insert(heap, row, keys(spare)[index])
        else:
            r[L.COUNT] = _merge(r[L.DATA], count, spare, extra)
    added: int = r[L.COUNT] - count
    return added
