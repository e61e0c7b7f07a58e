"""Relations as tries of rows.

Workers share out a trie by its first key, so each writes its own rows from its own heap and none takes a lock.
"""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.heaps import allocate, rewind, zero
from einlog.backends.sparse.native.machine import kernel, keys, lowest_bit, words
from einlog.backends.sparse.native.rows import insert, list_keys, search, unite

_GOLDEN = 0x9E3779B1


@kernel
def owner_of(key: int, team: int) -> int:
    """Eight neighbouring keys, which share a cache line of the table, go to one worker."""
    return ((((key >> 3) * _GOLDEN) & 0xFFFFFFFF) * team) >> 32


@kernel
def heap_of(trie: int, part: int) -> int:
    heap: int = words(trie)[L.HEAPS] + 8 * L.HEAP_SIZE * part
    return heap


@kernel
def _slot(table: int, key: int) -> int:
    """Where a hash table, a mask and then (row, key) pairs, has the key or would put it."""
    t = words(table)
    at = ((key * _GOLDEN) >> 24) & t[0]
    while t[2 * at + 1] and t[2 * at + 2] != key:
        at = (at + 1) & t[0]
    slot: int = table + 16 * at + 8
    return slot


@kernel
def child(row: int, trie: int, key: int) -> int:
    """The row under a key, or 0. `trie` is given where the row is its root."""
    found = 0
    if trie:
        if key < words(trie)[L.TABLE_WIDTH]:
            found = words(words(trie)[L.TABLE])[key]
    elif row and words(row)[L.CHILDREN]:
        found = words(_slot(words(row)[L.CHILDREN], key))[0]
    return found


@kernel
def _grow(heap: int, row: int) -> int:
    old = words(row)[L.CHILDREN]
    size = words(old)[0] + 1 if old else 0
    grown = max(2, 2 * size)
    table = allocate(heap, 16 * grown + 8)
    if table:
        zero(table, 2 * grown + 1)
        words(table)[0] = grown - 1
        for at in range(size):
            pair = words(old + 16 * at + 8)
            if pair[0]:
                slot = words(_slot(table, pair[1]))
                slot[0], slot[1] = pair[0], pair[1]
        words(row)[L.CHILDREN] = table
    return table


@kernel
def open_row(trie: int, part: int, prefix: int) -> int:
    """The row under all but the last key of a fact, made if need be; or 0 past the budget."""
    t, heap = words(trie), heap_of(trie, part)
    row = heap + 8 * L.FRESH if part else trie + 8 * L.ROOT
    for depth in range(t[L.ARITY] - 1):
        key = words(prefix)[depth]
        found = child(row, 0 if depth else trie, key)
        if found == 0:
            size = L.LEAF_SIZE if depth == t[L.ARITY] - 2 else L.ROW_SIZE
            found = allocate(heap, 8 * size)
            if found == 0:
                return 0
            zero(found, size)
            if depth == 0:
                words(t[L.TABLE])[key] = found
            else:
                table = words(row)[L.CHILDREN]
                if table == 0 or 4 * (words(row)[L.COUNT] + 1) > 3 * (words(table)[0] + 1):
                    table = _grow(heap, row)
                    if table == 0:
                        return 0
                slot = words(_slot(table, key))
                slot[0], slot[1] = found, key
            if insert(heap, row, key) == 0:
                return 0
        row = found
    return row


@kernel
def add_fact(trie: int, part: int, fact: int) -> int:
    heap, row = heap_of(trie, part), open_row(trie, part, fact)
    if row:
        added = insert(heap, row, words(fact)[words(trie)[L.ARITY] - 1])
        words(heap)[L.FACTS] += added
    return 0


@kernel
def add_row(trie: int, part: int, prefix: int, source: int, spare: int) -> int:
    heap, row = heap_of(trie, part), open_row(trie, part, prefix)
    if row:
        added = unite(heap, row, source, spare)
        words(heap)[L.FACTS] += added
    return 0


@kernel
def seal(worker: int, trie: int) -> int:
    """Put in the root the first keys that the other workers have added."""
    for part in range(1, words(trie)[L.PARTS]):
        fresh = heap_of(trie, part) + 8 * L.FRESH
        if words(fresh)[L.COUNT]:
            unite(heap_of(trie, 0), trie + 8 * L.ROOT, fresh, words(worker)[L.SPARE])
            zero(fresh, L.ROW_SIZE)
    return 0


@kernel
def empty(trie: int, spare: int) -> int:
    t, root = words(trie), trie + 8 * L.ROOT
    if words(root)[L.COUNT]:
        if t[L.ARITY] > 1:
            for index in range(list_keys(root, spare)):
                words(t[L.TABLE])[keys(spare)[index]] = 0
        zero(root, L.ROW_SIZE)
        for part in range(t[L.PARTS]):
            rewind(heap_of(trie, part))
    return 0


@kernel
def load(worker: int, trie: int, columns: int, count: int) -> int:
    """Add this worker's share of some facts, given as a pointer for each column."""
    w = words(worker)
    fact = words(w[L.PREFIX])
    for index in range(count):
        if owner_of(words(words(columns)[0])[index], w[L.TEAM]) == w[L.PART]:
            for column in range(words(trie)[L.ARITY]):
                fact[column] = words(words(columns)[column])[index]
            add_fact(trie, w[L.PART], w[L.PREFIX])
    return 0


@kernel
def _next_key(row: int, key: int) -> int:
    """A row's smallest key from this one up, or -1."""
    r, found = words(row), -1
    if r[L.HIGH] == 0:
        at = search(r[L.DATA], 0, r[L.COUNT], key)
        if at < r[L.COUNT]:
            found = keys(r[L.DATA])[at]
        return found
    for index in range(max(key >> 6, r[L.LOW]), r[L.HIGH]):
        word = words(r[L.DATA])[index] & (-1 << (key & 63) if index == key >> 6 else -1)
        if word:
            found = (index << 6) + lowest_bit(word)
            break
    return found


@kernel
def unpack(trie: int, state: int, out: int, room: int, spare: int) -> int:
    """Write the next facts as columns of `room` words, which must be enough for any one row, and return how many.

    The state is the depth reached, the depth at which only one key is wanted (or -1), that key, and for each depth the
    row and the key last taken from it.
    """
    s, last, count = words(state), words(trie)[L.ARITY] - 1, 0
    while s[0] >= 0:
        depth = s[0]
        row, taken = s[3 + 2 * depth], s[4 + 2 * depth]
        if depth == last:
            if count + words(row)[L.COUNT] > room:
                break
            if depth == s[1]:
                keys(spare)[0] = s[2]
                size = 1 if _next_key(row, s[2]) == s[2] else 0
            else:
                size = list_keys(row, spare)
            for column in range(last + 1):
                into, key = words(out + 8 * (column * room + count)), s[4 + 2 * column]
                for index in range(size):
                    into[index] = keys(spare)[index] if column == last else key
            count += size
            s[0] -= 1
            continue
        key = _next_key(row, max(taken + 1, s[2]) if depth == s[1] else taken + 1)
        if key < 0 or (depth == s[1] and key != s[2]):
            s[0] -= 1
        else:
            s[4 + 2 * depth] = key
            s[5 + 2 * depth], s[6 + 2 * depth] = child(row, 0 if depth else trie, key), -1
            s[0] += 1
    return count
