"""The options that this backend reads, checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

from einlog.diagnostics import EinlogError, did_you_mean
from einlog.ir.labels import written_name
from einlog.ir.nodes import Located
from einlog.kernels.context import Settings

DEFAULT_DIMENSION = 1024
KINDS = ("auto", "random", "orthonormal", "hosvd", "hooi")
DECOMPOSITIONS = ("hosvd", "hooi")


@dataclass(frozen=True, slots=True)
class Choices:
    """`given` holds the user's own factors by domain, and `kind` says how the other domains get theirs.

    `temperatures` is by a rule's line or its head's name; any other rule has `temperature`.
    """

    dimension: int | None
    tolerance: float | None
    temperature: float
    temperatures: Mapping[str | int, float]
    kind: str
    given: Mapping[str, Any]

    def naming(self, rule: Located) -> list[str | int]:
        """The keys of `temperatures` that name a rule, the most specific first."""
        names: list[str | int] = [rule.span.line, head_of(rule)] if rule.span else [head_of(rule)]
        return [name for name in names if name in self.temperatures]

    def temperature_of(self, rule: Located) -> float:
        return next((self.temperatures[key] for key in self.naming(rule)), self.temperature)

    def dimensions(self, largest: int) -> list[int]:
        """The dimensions to try in turn, on domains of at most `largest` keys."""
        if self.dimension is not None or self.tolerance is None:
            return [self.dimension or DEFAULT_DIMENSION]
        return [2**power for power in range(4, max(4, (largest - 1).bit_length()) + 1)]

    def width(self, size: int, dimension: int) -> int:
        """The columns of the factor matrix that is made for a domain of `size` keys."""
        return {"random": dimension, "orthonormal": size}.get(self.kind, min(size, dimension))

    def noise(self, size: int, dimension: int) -> float:
        """The variance of the inner product of two keys' drawn vectors."""
        exact = self.kind != "random" and self.width(size, dimension) == size
        return 0.0 if exact else 1 / dimension


def head_of(rule: Located) -> str:
    return written_name(rule.label) or "a rule"


def _number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _temperature(value: Any) -> float:
    if not (_number(value) and 0 <= value < inf):
        raise EinlogError(f"a temperature is a finite number from 0, not {value!r}", fix="try 0.1, or 0 to deduce")
    return float(value)


def read_choices(settings: Settings) -> Choices:
    options = dict(settings.backend_options)
    dimension, tolerance = options.get("dimension"), options.get("tolerance")
    temperature, factors = options.get("temperature", 0.0), options.get("factors", "auto")
    if dimension is not None and not (_number(dimension) and isinstance(dimension, Integral) and int(dimension) > 0):
        raise EinlogError(f"dimension must be a whole number from 1, not {dimension!r}", fix="try 1024")
    if tolerance is not None and not (_number(tolerance) and 0 < tolerance < 1):
        raise EinlogError(
            f"tolerance must lie between 0 and 1, not {tolerance!r}", fix="0.01 allows one wrong fact in a hundred"
        )
    if not isinstance(factors, Mapping) and not (isinstance(factors, str) and factors in KINDS):
        shown = repr(factors) if isinstance(factors, str) else f"this {type(factors).__name__}"
        raise EinlogError(
            f"{shown} is not a kind of factors",
            fix=(did_you_mean(factors, KINDS) if isinstance(factors, str) else None)
            or f"use one of {', '.join(KINDS)}, or give your own as {{domain: matrix}}",
        )
    kind, given = ("auto", factors) if isinstance(factors, Mapping) else (factors, {})
    if tolerance is not None and (given or kind in DECOMPOSITIONS):
        raise EinlogError(
            "a tolerance needs a predicted error, and only random factors have one", fix="leave out one of the two"
        )
    each = temperature if isinstance(temperature, Mapping) else {}
    return Choices(
        None if dimension is None else int(dimension),
        None if tolerance is None else float(tolerance),
        0.0 if isinstance(temperature, Mapping) else _temperature(temperature),
        {key: _temperature(value) for key, value in each.items()},
        kind,
        given,
    )
