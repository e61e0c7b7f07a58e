"""Factors from the data: the higher-order SVD, and orthogonal iteration from there (De Lathauwer and others, 2000).

Axes on one domain share a matrix, since a join sums over them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigsh

from einlog.backends.tucker.cores import Factors, embed, unfold
from einlog.backends.tucker.relations import Facts, Reals
from einlog.ir.axes import Axis
from einlog.kernels.rows import Groups

_MOST_SWEEPS = 10
_LEAST_GAIN = 1e-4


def _leading(matrix: Any, width: int) -> Reals:
    """The leading left singular vectors of a matrix, sparse or not. Those that carry nothing come back as zeros."""
    keys = matrix.shape[0]
    if keys <= max(512, 8 * width):
        gram = matrix @ matrix.T
        values, vectors = eigh(gram.toarray() if sparse.issparse(gram) else gram, driver="evd")
    else:
        operator = LinearOperator((keys, keys), matvec=lambda vector: matrix @ (matrix.T @ vector), dtype=float)
        values, vectors = eigsh(operator, width, v0=np.random.default_rng(0).normal(size=keys))
    leading: Reals = (vectors * (values > 1e-10 * values.max()))[:, -width:]
    return leading


def _matricised(facts: Facts, axis: Axis, size: int) -> Any:
    """One row a key of the axis, and one column for each combination of the other keys that occurs."""
    groups = Groups([column for other, column in facts.keys.items() if other != axis], len(facts.weights))
    return sparse.csr_array((facts.weights, (facts.keys[axis], groups.of_row)), shape=(size, groups.count))


def _axes_on(domain: str, atoms: Sequence[Facts]) -> list[tuple[Facts, Axis]]:
    return [(facts, axis) for facts in atoms for axis in facts.keys if axis.domain == domain]


def hosvd(atoms: Sequence[Facts], shapes: Mapping[str, tuple[int, int]]) -> dict[str, Reals]:
    """A matrix of each of these shapes, by domain."""
    return {
        domain: _leading(sparse.hstack([_matricised(f, axis, size) for f, axis in _axes_on(domain, atoms)]), width)
        for domain, (size, width) in shapes.items()
    }


def _captured(atoms: Sequence[Facts], factors: Factors) -> float:
    return sum(float(np.square(embed(Facts(facts.keys, facts.weights), factors)).sum()) for facts in atoms)


def hooi(atoms: Sequence[Facts], shapes: Mapping[str, tuple[int, int]], others: Factors) -> dict[str, Reals]:
    """As `hosvd`, refined. With shared matrices a sweep can lose ground, so it stops at the first that gains none."""
    best = {**others, **hosvd(atoms, shapes)}
    captured = _captured(atoms, best)
    for _ in range(_MOST_SWEEPS):
        factors = dict(best)
        for domain, (size, width) in shapes.items():
            blocks = []
            for facts, axis in _axes_on(domain, atoms):
                codes, unfolded = unfold(facts, axis, [other for other in facts.keys if other != axis], factors)
                blocks.append(np.zeros((size, unfolded.shape[1])))
                blocks[-1][codes] = unfolded
            factors[domain] = _leading(np.hstack(blocks), width)
        now = _captured(atoms, factors)
        if now <= captured * (1 + _LEAST_GAIN):
            break
        best, captured = factors, now
    return {domain: best[domain] for domain in shapes}
