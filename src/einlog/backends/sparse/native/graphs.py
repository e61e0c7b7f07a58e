"""What both searches share: grouping, an order for the nodes, and a work list that is swept in that order."""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.heaps import allocate, zero
from einlog.backends.sparse.native.machine import kernel, keys, leading_zeros, lowest_bit, popcount, words


@kernel
def group(column: int, count: int, starts: int, groups: int, order: int) -> int:
    """A stable counting sort. `starts`, which has `groups` + 2 zeros, gets where each group starts."""
    values, offsets = words(column), words(starts)
    for index in range(count):
        offsets[values[index] + 2] += 1
    for index in range(groups):
        offsets[index + 2] += offsets[index + 1]
    for index in range(count):
        words(order)[offsets[values[index] + 1]] = index
        offsets[values[index] + 1] += 1
    return 0


@kernel
def rank(count: int, starts: int, targets: int, ranks: int, scratch: int) -> int:
    """Number the nodes in reverse postorder, so that only an edge that closes a cycle leads backwards.

    `ranks` starts as -1, and `scratch` has two words for each node.
    """
    numbers, stack, left = words(ranks), words(scratch), count
    for root in range(count - 1, -1, -1):
        if numbers[root] >= 0:
            continue
        top = 0
        numbers[root], stack[0], stack[1] = 0, root, words(starts)[root]
        while top >= 0:
            node, edge = stack[top], stack[top + 1]
            if edge == words(starts)[node + 1]:
                left -= 1
                numbers[node] = left
                top -= 2
                continue
            stack[top + 1] = edge + 1
            target = words(targets)[edge]
            if numbers[target] < 0:
                top += 2
                numbers[target], stack[top], stack[top + 1] = 0, target, words(starts)[target]
    return 0


@kernel
def mark(dirty: int, marks: int, node: int) -> int:
    """Put a node on the work list: a bit set, with a mark for each of its words that is not 0."""
    words(dirty)[node >> 6] |= 1 << (node & 63)
    words(marks)[node >> 12] |= 1 << ((node >> 6) & 63)
    return 0


@kernel
def take(dirty: int, marks: int, count: int, at: int, forwards: int) -> int:
    """Take off the work list the nearest node from `at` on, in one direction; or return -1."""
    bits, summary, index = words(dirty), words(marks), at >> 6
    word = bits[index] & (-1 << (at & 63) if forwards else ~(-2 << (at & 63)))
    if word == 0:
        block = index >> 6
        word = summary[block] & (-2 << (index & 63) if forwards else ~(-1 << (index & 63)))
        while word == 0:
            block += 1 if forwards else -1
            if block < 0 or block > count >> 12:
                return -1
            word = summary[block]
        index = (block << 6) + (lowest_bit(word) if forwards else 63 - leading_zeros(word))
        word = bits[index]
    bit: int = lowest_bit(word) if forwards else 63 - leading_zeros(word)
    bits[index] &= ~(1 << bit)
    if bits[index] == 0:
        summary[index >> 6] &= ~(1 << (index & 63))
    return (index << 6) + bit


@kernel
def keep_tile(search: int, searcher: int, batch: int, count: int, blank: int) -> int:
    """Move the words of the nodes reached into the batch's tile, leaving `blank`, and add them to the tally.

    A tile has the nodes' numbers from before they were ranked, and each member's together.
    """
    g, s = words(search), words(searcher)
    data = allocate(s[L.SEARCH_HEAP], 12 * count + 8)
    if data == 0:
        return 0
    held, reached, nodes = words(s[L.HELD]), keys(s[L.REACHED]), keys(data + 8 * count)
    owners, places, tally = keys(g[L.OWNERS]), words(s[L.PLACES]), words(s[L.TALLY])
    zero(s[L.PLACES], g[L.MEMBERS] + 1)
    for index in range(count if g[L.MEMBERS] > 1 else 0):
        places[owners[reached[index]] + 1] += 1
    for member in range(g[L.MEMBERS]):
        places[member + 1] += places[member]
    for index in range(count):
        node = reached[index]
        member = owners[node] if g[L.MEMBERS] > 1 else 0
        nodes[places[member]], words(data)[places[member]] = keys(g[L.UNRANKED])[node], held[node]
        places[member] += 1
        tally[member] += 1 if blank else popcount(held[node])
        held[node] = blank
    tile = words(g[L.TILES] + 8 * L.TILE_SIZE * batch)
    tile[L.TILE_COUNT], tile[L.TILE_NODES], tile[L.TILE_WORDS] = count, data + 8 * count, data
    return 0
