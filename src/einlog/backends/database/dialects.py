"""The few places where DuckDB's SQL and Spark's differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Dialect:
    """Templates. `checked` is arithmetic on integers that gives NULL on overflow or division by zero.

    Its `//` and `%` truncate, as SQL's do. `product` is the aggregate.
    """

    checked: Mapping[str, str]
    product: str


DUCKDB = Dialect(
    checked={
        "+": "TRY({0} + {1})",
        "-": "TRY({0} - {1})",
        "*": "TRY({0} * {1})",
        "//": "TRY({0} // NULLIF({1}, 0))",
        "%": "TRY({0} % NULLIF({1}, 0))",
    },
    product="product({0})",
)

SPARK = Dialect(
    checked={
        "+": "try_add({0}, {1})",
        "-": "try_subtract({0}, {1})",
        "*": "try_multiply({0}, {1})",
        "//": "CASE WHEN {1} = -1 THEN try_subtract(0L, {0}) ELSE {0} div NULLIF(NULLIF({1}, 0), -1) END",
        "%": "try_mod({0}, {1})",
    },
    product="aggregate(collect_list({0}), 1D, (a, b) -> a * b)",
)
