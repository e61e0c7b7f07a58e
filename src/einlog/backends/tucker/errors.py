"""The error model.

A score is a sum, over every choice of one fact an atom, of a product of inner products: one for each summed variable,
each constant and each extracted key. With random unit vectors each is 1 where the keys are equal, and otherwise has
mean 0 and variance v = 1/D. So the mean is the number of proofs, and the variance is the same join with equality
relaxed to (1 - v)[a = b] + v, less the proofs. For one retrieved pair that is about
(facts sharing an end)/D + (other facts)/D².

The relaxed join stays sparse if each axis gains a wildcard key that holds the sum over that axis. It is evaluated on a
grid of sampled keys, in which hubs are favoured because most errors fall on them. The noise is taken to be normal.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import erfc, exp, expm1, log, sqrt

import numpy as np
from scipy.special import ndtr

from einlog.backends.tucker.layout import Cluster
from einlog.backends.tucker.relations import Facts, Reals, facts_in, stacked
from einlog.data.columns import Codes
from einlog.ir.axes import Axis
from einlog.ir.semirings import SUM_PRODUCT
from einlog.kernels.context import Context
from einlog.kernels.contract import Contraction
from einlog.kernels.views import stand_in

_SAMPLED_CELLS = 2**16
_WILDCARD = -1


@dataclass(frozen=True, slots=True)
class Prediction:
    """How many cells come out wrong, and how many are facts."""

    wrong: float
    facts: float


def _sample(degrees: Reals, most: int, generator: np.random.Generator) -> tuple[Codes, Reals]:
    """A systematic sample of about `most` keys, and how many keys each stands for."""
    if len(degrees) <= most:
        return np.arange(len(degrees)), np.ones(len(degrees))
    importance = 1 + np.square(degrees) / np.square(degrees).mean()
    chances = np.minimum(1, importance * most / importance.sum())
    order = np.argsort(degrees, kind="stable")
    marks = np.floor(np.cumsum([generator.random(), *chances[order]]))
    codes = np.sort(order[np.diff(marks) > 0])
    return codes, 1 / chances[codes]


class Sample:
    """A grid of a cluster's cells. `shares` says how many cells each stands for, and `means` gives its exact score."""

    def __init__(self, cluster: Cluster, atoms: Sequence[Facts], sizes: Mapping[Axis, int], context: Context) -> None:
        self._cluster, self._atoms, self._context = cluster, atoms, context
        most = max(2, int(_SAMPLED_CELLS ** (1 / max(1, len(cluster.modes)))))
        generator = context.generator(0)
        self.codes: dict[Axis, Codes] = {}
        shares = []
        for axis in cluster.kept:
            columns = [facts.keys[axis] for facts in atoms if axis in facts.keys]
            degrees = np.bincount(np.concatenate(columns), minlength=sizes[axis]).astype(np.float64)
            self.codes[axis], share = _sample(degrees, most, generator)
            shares.append(share)
        self.shares: Reals = reduce(np.multiply.outer, shares, np.ones(()))
        self.means = self._join(atoms, {})

    def _relaxed(self, facts: Facts, noise: Mapping[Axis, float]) -> Facts:
        """An atom with the sampled keys of each kept axis, and with wildcards where there is noise."""
        for axis in list(facts.keys):
            variance, column, others = noise.get(axis, 0.0), facts.keys[axis], [a for a in facts.keys if a != axis]
            own, scales = facts, (sqrt(1 - variance), sqrt(variance))  # Each side of a join brings half.
            if axis in facts.fixed:
                own, scales = facts.where(column == facts.fixed[axis]), (1 - variance, variance)
            elif axis in self.codes:
                own, scales = facts.where(np.isin(column, self.codes[axis])), (1 - variance, variance)
            parts = [replace(own, weights=own.weights * scales[0])]
            if variance:
                total = facts.projected(others, np.add)
                keys = {**total.keys, axis: np.full(len(total.weights), _WILDCARD)}
                parts.append(Facts(keys, total.weights * scales[1], facts.fixed))
            facts = stacked(parts)
        return facts.projected(facts.free, np.add) if facts.fixed else facts

    def _join(self, atoms: Sequence[Facts], noise: Mapping[Axis, float]) -> Reals:
        context, kept = self._context, self._cluster.kept
        frames = []
        modes: dict[Axis, Axis] = {}
        for facts in atoms:
            relaxed = self._relaxed(facts, noise)
            names = {axis: stand_in(len(modes) + n) for n, axis in enumerate(a for a in facts.free if a in kept)}
            modes |= {mode: axis for axis, mode in names.items()}
            frames.append(Facts({names.get(a, a): c for a, c in relaxed.keys.items()}, relaxed.weights).frame(context))
        joined = facts_in(Contraction(SUM_PRODUCT, [], {}, context).run(frames, list(modes)), context)
        if not modes:
            return np.asarray(joined.weights.sum())
        grid = np.zeros([len(self.codes[axis]) + 1 for axis in modes.values()])
        places = [np.searchsorted(self.codes[axis], joined.keys[mode], "right") for mode, axis in modes.items()]
        grid[tuple(places)] = joined.weights  # The wildcard sorts first.
        for place in range(grid.ndim):
            wildcard, keys = np.split(grid, [1], place)
            grid = keys + wildcard
        cells = np.ix_(*(np.arange(len(self.codes[axis])) for axis in kept))
        return grid[tuple(cells[kept.index(axis)] for axis in modes.values())]

    def predict(self, noise: Mapping[Axis, float], passing: float) -> Prediction:
        """`noise` gives the variance of an inner product on each axis."""
        squared = [replace(facts, weights=np.square(facts.weights)) for facts in self._atoms]
        deviations = np.sqrt(np.maximum(self._join(squared, noise) - self._join(squared, {}), 1e-30))
        chances = ndtr(-np.abs(self.means - passing) / deviations)
        return Prediction(float((chances * self.shares).sum()), float(((self.means > passing) * self.shares).sum()))

    def differences(self, scores: Reals, passing: float) -> float:
        """In how many cells some scores, sampled on this grid, decide otherwise than the exact join."""
        return float((((scores > passing) != (self.means > passing)) * self.shares).sum())


def even_error(
    cluster: Cluster, facts: Sequence[float], sizes: Mapping[Axis, int], noise: Mapping[Axis, float], passing: float
) -> float:
    """Wrong cells for each true fact if keys were spread evenly, which is all that the planner can assume."""
    counts = [sum(facts)] if cluster.union else facts
    if not all(counts) or not any(noise.values()):
        return 0.0
    products = [*cluster.modes, *(axis for axis in cluster.axes if axis not in cluster.kept)]
    choices = sum(map(log, counts))
    mean = exp(min(600, choices - sum(log(sizes[axis]) for axis in products)))
    relaxed = exp(min(601, choices + sum(log((1 - noise[axis]) / sizes[axis] + noise[axis]) for axis in products)))
    margin = max(passing, mean - passing) / sqrt(max(relaxed - mean, 1e-30))
    return erfc(margin / sqrt(2)) / 2 / max(-expm1(-mean), 1e-300)
