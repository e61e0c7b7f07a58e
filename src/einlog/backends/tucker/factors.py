"""Each domain's factor matrix: drawn, decomposed from the facts in hand, or the user's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from einlog.backends.tucker.choices import DECOMPOSITIONS, Choices
from einlog.backends.tucker.cores import Factors
from einlog.backends.tucker.relations import Facts, Reals
from einlog.data.dictionaries import Dictionary
from einlog.diagnostics import EinlogError, did_you_mean
from einlog.kernels.context import Context


def _by_key(given: Any) -> Any:
    """A learned tensor or a data frame knows its keys, so its rows need not be in the domain's order."""
    if hasattr(given, "axes") and hasattr(given, "to_numpy") and len(given.axes) == 2:
        return dict(zip(given.axes[0].tolist(), given.to_numpy(), strict=True))
    return given.detach().cpu() if hasattr(given, "detach") else given


def _checked(given: Any, domain: Dictionary) -> Reals:
    what, given = f"the factors of {domain.name}", _by_key(given)
    if domain.size is None:
        raise EinlogError(f"{what} cannot be given, since rules compute its keys", fix="declare the domain's keys")
    if isinstance(given, Mapping):
        keys = domain.decode(np.arange(domain.size)).tolist()
        if missing := [key for key in keys if key not in given]:
            raise EinlogError(
                f"{what} lack {len(missing):,} of its keys, such as {missing[0]!r}", fix="give every key a vector"
            )
        given = [given[key] for key in keys]
    fix = f"give a matrix with a row for each of its {domain.size:,} keys, or a mapping from key to vector"
    try:
        matrix = np.asarray(given)
    except (TypeError, ValueError):
        raise EinlogError(f"{what} are not vectors of one length", fix=fix) from None
    if matrix.dtype.kind not in "biuf":
        raise EinlogError(f"{what} are not real numbers", fix=fix)
    if matrix.ndim != 2 or len(matrix) != domain.size or not matrix.shape[1]:
        raise EinlogError(f"{what} have the shape {matrix.shape}", fix=fix)
    if not np.isfinite(matrix).all():
        raise EinlogError(f"{what} hold a value that is not finite", fix="remove the NaN or infinity")
    return matrix.astype(np.float64, copy=False)


class FactorStore:
    """The factors of one run. Drawn ones depend only on the seed, the domain and the dimension."""

    def __init__(self, choices: Choices, context: Context) -> None:
        self._choices, self._context = choices, context
        declared = sorted({name for described in context.types.values() for name in described.domains})
        for name in choices.given:
            if name not in declared:
                raise EinlogError(
                    f"factors are given for {name!r}, which is no domain of the program",
                    fix=did_you_mean(str(name), declared) or "name the domain, as in input Parent(Person, Person)",
                )
        self.given = {
            name: _checked(matrix, context.domains[name])
            for name, matrix in choices.given.items()
            if name in context.domains
        }
        self._drawn: dict[str, Reals] = {}

    def width(self, domain: str, size: int, dimension: int) -> int:
        return self.given[domain].shape[1] if domain in self.given else self._choices.width(size, dimension)

    def kind(self, domain: str, size: int, dimension: int) -> str:
        if domain in self.given:
            return "given"
        if not self._choices.noise(size, dimension):
            return "orthonormal"
        return self._choices.kind if self._choices.kind in DECOMPOSITIONS else "random"

    def _draw(self, domain: str, size: int, dimension: int) -> Reals:
        shape = (size, self.width(domain, size, dimension))
        if domain not in self._drawn or self._drawn[domain].shape != shape:
            generator = np.random.default_rng([self._context.settings.seed % 2**64, crc32(domain.encode())])
            matrix = generator.normal(size=shape)
            if self.kind(domain, size, dimension) == "orthonormal":
                self._drawn[domain] = np.linalg.qr(matrix).Q
            else:
                self._drawn[domain] = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
        return self._drawn[domain]

    def factors(self, atoms: Sequence[Facts], sizes: Mapping[str, int], dimension: int) -> Factors:
        """A matrix for each domain in `sizes`."""
        factors, shapes = {}, {}
        for domain, size in sizes.items():
            if (kind := self.kind(domain, size, dimension)) in DECOMPOSITIONS:
                shapes[domain] = (size, dimension)
            else:
                factors[domain] = self.given[domain] if kind == "given" else self._draw(domain, size, dimension)
        if not shapes:
            return factors
        from einlog.backends.tucker.decompose import hooi, hosvd

        return factors | (hosvd(atoms, shapes) if self._choices.kind == "hosvd" else hooi(atoms, shapes, factors))
