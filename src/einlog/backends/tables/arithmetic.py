"""The semirings' operations on NumPy arrays."""

from __future__ import annotations

import numpy as np

from einlog.data.tensors import Array
from einlog.ir.semirings import Semiring

MULTIPLY: dict[str, np.ufunc] = {"*": np.multiply, "+": np.add}
ADD: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum, "logsumexp": np.logaddexp}


def add_along(semiring: Semiring, values: Array, axes: tuple[int, ...]) -> Array:
    if semiring.add != "logsumexp":
        return np.asarray(ADD[semiring.add].reduce(values, axes), values.dtype)
    shift = _finite(values.max(axes, keepdims=True))
    return np.asarray(np.log(np.exp(values - shift).sum(axes)) + shift.squeeze(axes))


def add_at(semiring: Semiring, values: Array, targets: Array, size: int) -> Array:
    """Add each row of `values` to the row of the result that `targets` gives."""
    if semiring.add == "logsumexp":
        shift = _finite(_at(np.maximum, -np.inf, values, targets, size))
        return np.log(_at(np.add, 0, np.exp(values - shift[targets]), targets, size)) + shift
    return _at(ADD[semiring.add], semiring.zero, values, targets, size)


def _at(add: np.ufunc, zero: float, values: Array, targets: Array, size: int) -> Array:
    result = np.full((size, *values.shape[1:]), zero, values.dtype)
    add.at(result, targets, values)
    return result


def _finite(peaks: Array) -> Array:
    return np.where(np.isfinite(peaks), peaks, 0.0)
