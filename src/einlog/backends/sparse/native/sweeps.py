"""Reachability for 64 lanes at once: each node holds a word, with a bit for each lane that has reached it.

A node is visited again only when it has gained a bit, so a batch never costs more than a search for each lane would.
"""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.graphs import keep_tile, mark, take
from einlog.backends.sparse.native.machine import fetch_add, kernel, keys, poll, words


@kernel
def _through_gates(search: int, masks: int, edge: int, source: int, lanes: int) -> int:
    g = words(search)
    rule, starts = words(g[L.EDGE_DATA])[edge], words(g[L.GATE_STARTS])
    for index in range(starts[rule], starts[rule + 1]):
        gate = words(g[L.GATES] + 8 * L.GATE_SIZE * index)
        side = gate[L.GATE_SIDE]
        node = source if side == L.AT_SOURCE else keys(g[L.EDGE_TARGETS])[edge] if side == L.AT_TARGET else 0
        lanes &= words(masks)[gate[L.GATE_OFFSET] + node] ^ gate[L.GATE_FLIP]
    return lanes


@kernel
def _sweep_batch(search: int, searcher: int, batch: int, stop: int) -> int:
    """Run one batch to its end, sweeping the work list up and down in turn, and return how many nodes it reached."""
    g, s = words(search), words(searcher)
    held, reached, dirty, marks = words(s[L.HELD]), keys(s[L.REACHED]), s[L.DIRTY], s[L.DIRTY_MARKS]
    starts, targets, nodes, gated = words(g[L.EDGE_STARTS]), keys(g[L.EDGE_TARGETS]), g[L.NODES], g[L.EDGE_DATA]
    count, at, forwards, turned = 0, nodes - 1, 1, False
    for seed in range(words(g[L.SEED_STARTS])[batch], words(g[L.SEED_STARTS])[batch + 1]):
        node = words(g[L.SEED_NODES])[seed]
        reached[count] = node
        count += held[node] == 0
        held[node] |= words(g[L.SEED_DATA])[seed]
        mark(dirty, marks, node)
        at = min(at, node)
    while poll(stop) == 0:
        node = take(dirty, marks, nodes, at, forwards)
        if node < 0:
            if turned:
                break
            forwards, turned = 1 - forwards, True
            continue
        at, turned, word = node, False, held[node]
        for edge in range(starts[node], starts[node + 1]):
            target = targets[edge]
            old = held[target]
            new = word & ~old
            if new and gated:
                new = _through_gates(search, s[L.MASKS], edge, node, new)
            if new:
                reached[count] = target
                count += old == 0
                held[target] = old | new
                mark(dirty, marks, target)
    return count


@kernel
def sweep(control: int, search: int, searcher: int) -> int:
    """Take batches until none is left."""
    g, s, stop = words(search), words(searcher), control + 8 * L.STOP
    masks, cells, starts = words(s[L.MASKS]), words(g[L.CELLS]), words(g[L.CELL_STARTS])
    while poll(stop) == 0:
        batch = fetch_add(control + 8 * L.TICKET, 1)
        if batch >= g[L.BATCHES]:
            break
        for index in range(starts[batch], starts[batch + 1]):
            masks[cells[index]] |= words(g[L.CELL_BITS])[index]
        count = _sweep_batch(search, searcher, batch, stop)
        for index in range(starts[batch], starts[batch + 1]):
            masks[cells[index]] = 0
        keep_tile(search, searcher, batch, count, 0)
    return 0
