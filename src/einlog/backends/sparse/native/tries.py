"""Relations as tries of rows.

Workers share out a trie by its first key, so each writes its own rows from its own heap and none takes a lock.
"""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.heaps import allocate, rewind, zero
from einlog.backends.sparse.native.machine import kernel, keys, words
from einlog.backends.sparse.native.rows import insert, list_keys, unite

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
