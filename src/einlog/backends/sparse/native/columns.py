"""From columns of keys to a trie, and back to columns from a trie or from tiles."""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.machine import kernel, keys, lowest_bit, popcount, words
from einlog.backends.sparse.native.rows import list_keys, search
from einlog.backends.sparse.native.sums import add_keys, clear_sum, view_sum
from einlog.backends.sparse.native.tries import add_fact, add_row, child, owner_of

_SHORTEST_SUM = 8


@kernel
def _add_run(worker: int, trie: int, column: int, count: int) -> int:
    """Add distinct facts that have the worker's prefix and the last keys in a column."""
    w, frame = words(worker), words(worker)[L.FRAMES]
    f, lasts, ordered = words(frame), words(column), True
    for index in range(count):
        keys(f[L.KEYS])[index] = lasts[index]
    for index in range(count - 1):
        ordered &= lasts[index] < lasts[index + 1]
    if ordered:
        f[L.DATA], f[L.COUNT], f[L.HIGH] = f[L.KEYS], count, 0
        return add_row(trie, w[L.PART], w[L.PREFIX], frame, w[L.SPARE])
    if count < _SHORTEST_SUM:
        for index in range(count):
            words(w[L.PREFIX])[words(trie)[L.ARITY] - 1] = lasts[index]
            add_fact(trie, w[L.PART], w[L.PREFIX])
        return 0
    add_keys(worker, f[L.KEYS], count)
    view_sum(worker, frame)
    add_row(trie, w[L.PART], w[L.PREFIX], frame, w[L.SPARE])
    return clear_sum(worker, frame)


@kernel
def load(worker: int, trie: int, columns: int, count: int) -> int:
    """Add this worker's share of some distinct facts, given as a pointer for each column, a run at a time."""
    w, last, start = words(worker), words(trie)[L.ARITY] - 1, 0
    prefix, pointers = words(w[L.PREFIX]), words(columns)
    while start < count:
        # The width bounds a run of distinct facts; applying it keeps the frame's buffer safe from any others.
        end = min(count, start + words(trie)[L.LAST_WIDTH])
        same = start + 1
        while same < end:
            differs = False
            for column in range(last):
                differs |= words(pointers[column])[same] != words(pointers[column])[start]
            if differs:
                break
            same += 1
        for column in range(last):
            prefix[column] = words(pointers[column])[start]
        if owner_of(prefix[0] if last else 0, w[L.TEAM]) == w[L.PART]:
            _add_run(worker, trie, pointers[last] + 8 * start, same - start)
        start = same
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


@kernel
def _is_dense(lanes: int, count: int) -> int:
    entries = 0
    for index in range(count):
        entries += popcount(words(lanes)[index])
    return entries > 8 * count


@kernel
def spread(state: int, out: int, room: int) -> int:
    """Write a member's next entries as columns of `room` words, of lanes, nodes and values, and return how many."""
    s, count = words(state), 0
    lanes, nodes, values = words(out), words(out + 8 * room), words(out + 16 * room)
    wanted_nodes, valued, first = s[L.WANTED_NODES], s[L.VALUED], s[L.FIRST_NODE]
    while s[L.BATCH] < s[L.BATCH_END]:
        batch = s[L.BATCH]
        tile, wanted = words(s[L.SPREAD_TILES] + 8 * L.TILE_SIZE * batch), words(s[L.WANTED_LANES])[batch]
        listed, held, size = tile[L.TILE_NODES], tile[L.TILE_WORDS], tile[L.TILE_COUNT] if wanted else 0
        start, end = search(listed, 0, size, first), search(listed, 0, size, s[L.END_NODE])
        if s[L.BY_LANE] and s[L.PASSES] == 0 and s[L.INDEX] == 0 and _is_dense(held + 8 * start, end - start):
            s[L.PASSES] = wanted
        if s[L.PASSES]:
            wanted = s[L.PASSES] & -s[L.PASSES]
        for index in range(max(start, s[L.INDEX]), end):
            if count + 64 > room:
                s[L.INDEX] = index
                return count
            node, word = keys(listed)[index] - first, words(held)[index]
            if wanted_nodes and keys(wanted_nodes)[node] == 0:
                continue
            if valued:
                lanes[count], nodes[count], values[count] = batch, node, word
                count += 1
                continue
            word &= wanted
            while word:
                lanes[count], nodes[count] = (batch << 6) + lowest_bit(word), node
                count += 1
                word &= word - 1
        s[L.INDEX] = 0
        s[L.PASSES] &= s[L.PASSES] - 1
        s[L.BATCH] += s[L.PASSES] == 0
    return count
