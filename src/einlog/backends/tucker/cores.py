"""The algebra: embed facts in a core, join cores, and extract scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import TypeAlias

import numpy as np
from opt_einsum import contract
from scipy.sparse import csr_array

from einlog.backends.tucker.layout import BLOCK_CELLS, Cluster
from einlog.backends.tucker.relations import Facts, Reals, stacked
from einlog.data.columns import Codes
from einlog.ir.axes import Axis
from einlog.kernels.context import Context

Factors: TypeAlias = Mapping[str, Reals]
"""By domain, a matrix with one row a key."""


def unfold(facts: Facts, axis: Axis, others: Sequence[Axis], factors: Factors) -> tuple[Codes, Reals]:
    """Embed the other axes only. Gives the codes that `axis` has, and for each a flattened core."""
    codes, rows = np.unique(facts.keys[axis], return_inverse=True)
    matrices = [factors[other.domain] for other in others]
    if len(others) == 1:
        matrix = csr_array((facts.weights, (rows, facts.keys[others[0]])), shape=(len(codes), len(matrices[0])))
        return codes, matrix @ matrices[0]
    unfolded = np.zeros((len(codes), prod(matrix.shape[1] for matrix in matrices)))
    order, step = np.argsort(rows), max(1, BLOCK_CELLS // unfolded.shape[1])
    for start in range(0, len(order), step):
        some = order[start : start + step]
        products = facts.weights[some, None]
        for other, matrix in zip(others, matrices, strict=True):
            products = (products[:, :, None] * matrix[facts.keys[other][some], None, :]).reshape(len(some), -1)
        touched, firsts = np.unique(rows[some], return_index=True)
        unfolded[touched] += np.add.reduceat(products, firsts)
    return codes, unfolded


def embed(facts: Facts, factors: Factors) -> Reals:
    """The sum, over the facts, of the outer product of their keys' vectors.

    A constant's vector is contracted in as well, so the core that has its axis is never built.
    """
    weights = facts.weights
    for axis, code in facts.fixed.items():
        matrix = factors[axis.domain]
        weights = weights * (matrix @ matrix[code])[facts.keys[axis]]
    if not facts.free:
        return np.asarray(weights.sum())
    first, *others = facts.free
    codes, unfolded = unfold(Facts(facts.keys, weights), first, others, factors)
    return (factors[first.domain][codes].T @ unfolded).reshape([factors[a.domain].shape[1] for a in facts.free])


def join(cluster: Cluster, atoms: Sequence[Facts], factors: Factors) -> Reals:
    return np.asarray(contract(cluster.joining(), *(embed(facts, factors) for facts in atoms)))


def scores_at(cluster: Cluster, core: Reals, factors: Factors, codes: Mapping[Axis, Codes | slice]) -> Reals:
    """The scores of every combination of some codes of each kept axis."""
    rows = [factors[axis.domain][codes.get(axis, slice(None))] for axis in cluster.modes]
    return np.asarray(contract(cluster.extracting(), core, *rows))


def extract(cluster: Cluster, core: Reals, factors: Factors, passing: float, context: Context) -> Facts:
    """The cells whose scores pass, weighted by those scores."""
    if not cluster.kept:
        return Facts({}, core.reshape(1)[core.reshape(1) > passing])
    sizes = {axis: len(factors[axis.domain]) for axis in cluster.kept}
    first, step = cluster.kept[0], cluster.block_rows(sizes)
    parts, found = [], 0
    for start in range(0, sizes[first], step):
        scores = scores_at(cluster, core, factors, {first: slice(start, start + step)})
        passed = scores > passing
        found += int(np.count_nonzero(passed))
        context.reserve(32.0 * found * (len(sizes) + 1), f"a relation of {found:,} facts")
        rows, *columns = np.nonzero(passed)
        parts.append(Facts(dict(zip(cluster.kept, (rows + start, *columns), strict=True)), scores[passed]))
    return stacked(parts)
