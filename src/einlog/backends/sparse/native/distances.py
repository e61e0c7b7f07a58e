"""Least sums along paths, one lane at a time. A node that has not been reached holds infinity."""

from __future__ import annotations

from math import inf

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.graphs import keep_tile, mark, take
from einlog.backends.sparse.native.machine import fetch_add, kernel, keys, poll, reals, words

_INFINITY_BITS = 0x7FF << 52


@kernel
def _push(queue: int, size: int, held: int, node: int) -> int:
    """Add a node to a binary heap of (distance, node) pairs, and return the new size, as `_pop` does."""
    distances, nodes, distance, at = reals(queue), words(queue), reals(held)[node], size
    while at:
        parent = (at - 1) >> 1
        if distances[2 * parent] <= distance:
            break
        distances[2 * at], nodes[2 * at + 1] = distances[2 * parent], nodes[2 * parent + 1]
        at = parent
    distances[2 * at], nodes[2 * at + 1] = distance, node
    return size + 1


@kernel
def _pop(queue: int, size: int) -> int:
    distances, nodes, at = reals(queue), words(queue), 0
    size -= 1
    distance, node = distances[2 * size], nodes[2 * size + 1]
    while 2 * at + 1 < size:
        least = 2 * at + 1
        least += distances[2 * least + 2] < distances[2 * least]
        if distances[2 * least] >= distance:
            break
        distances[2 * at], nodes[2 * at + 1] = distances[2 * least], nodes[2 * least + 1]
        at = least
    distances[2 * at], nodes[2 * at + 1] = distance, node
    return size


@kernel
def _settle_nearest(search: int, searcher: int, count: int, stop: int) -> int:
    """Dijkstra's algorithm, from the `count` nodes reached so far. Returns how many are reached in the end."""
    g, s = words(search), words(searcher)
    held, reached, queue, size = reals(s[L.HELD]), keys(s[L.REACHED]), s[L.QUEUE], 0
    starts, targets, weights = words(g[L.EDGE_STARTS]), keys(g[L.EDGE_TARGETS]), reals(g[L.EDGE_DATA])
    for index in range(count):
        size = _push(queue, size, s[L.HELD], reached[index])
    while size and poll(stop) == 0:
        distance, node = reals(queue)[0], words(queue)[1]
        size = _pop(queue, size)
        if distance > held[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            target, through = targets[edge], distance + weights[edge]
            if through < held[target]:
                reached[count] = target
                count += held[target] == inf
                held[target] = through
                size = _push(queue, size, s[L.HELD], target)
    return count


@kernel
def _on_cycle(searcher: int, count: int) -> int:
    """A node on a cycle of the edges that last improved each node, or -1. Such a cycle's sum is negative."""
    s = words(searcher)
    reached, parents, stamps = keys(s[L.REACHED]), keys(s[L.PARENTS]), keys(s[L.STAMPS])
    for index in range(count):
        stamps[reached[index]] = -1
    for index in range(count):
        node: int = reached[index]
        while node >= 0 and stamps[node] < 0:
            stamps[node] = index
            node = parents[node]
        if node >= 0 and stamps[node] == index:
            return node
    return -1


@kernel
def _settle_by_sweeps(search: int, searcher: int, count: int, stop: int) -> int:
    """Bellman and Ford's algorithm, sweeping up and down the nodes' order, which settles an acyclic graph at once.

    On a negative cycle it stops the job and returns -1 less a node of the cycle.
    """
    g, s = words(search), words(searcher)
    held, reached, parents = reals(s[L.HELD]), keys(s[L.REACHED]), keys(s[L.PARENTS])
    starts, targets, weights = words(g[L.EDGE_STARTS]), keys(g[L.EDGE_TARGETS]), reals(g[L.EDGE_DATA])
    at, forwards, turned, visits = 0, 1, False, 0
    for index in range(count):
        parents[reached[index]] = -1
        mark(s[L.DIRTY], s[L.DIRTY_MARKS], reached[index])
    while poll(stop) == 0:
        node = take(s[L.DIRTY], s[L.DIRTY_MARKS], g[L.NODES], at, forwards)
        if node < 0:
            if turned:
                break
            forwards, turned = 1 - forwards, True
            continue
        at, turned = node, False
        for edge in range(starts[node], starts[node + 1]):
            target, through = targets[edge], held[node] + weights[edge]
            if through < held[target]:
                reached[count] = target
                count += held[target] == inf
                held[target], parents[target] = through, node
                mark(s[L.DIRTY], s[L.DIRTY_MARKS], target)
        visits += 1
        if visits > 2 * count:
            visits, culprit = 0, _on_cycle(searcher, count)
            if culprit >= 0:
                words(stop)[0] = L.NEGATIVE_CYCLE
                return -1 - culprit
    return count


@kernel
def relax(control: int, search: int, searcher: int) -> int:
    """Take lanes until none is left. Returns 0, or 1 more than a node on a negative cycle."""
    g, s, stop = words(search), words(searcher), control + 8 * L.STOP
    while poll(stop) == 0:
        lane = fetch_add(control + 8 * L.TICKET, 1)
        if lane >= g[L.BATCHES]:
            break
        count = 0
        for seed in range(words(g[L.SEED_STARTS])[lane], words(g[L.SEED_STARTS])[lane + 1]):
            node = words(g[L.SEED_NODES])[seed]
            keys(s[L.REACHED])[count], reals(s[L.HELD])[node] = node, reals(g[L.SEED_DATA])[seed]
            count += 1
        if g[L.NEGATIVE]:
            count = _settle_by_sweeps(search, searcher, count, stop)
        else:
            count = _settle_nearest(search, searcher, count, stop)
        if count < 0:
            return -count
        keep_tile(search, searcher, lane, count, _INFINITY_BITS)
    return 0
