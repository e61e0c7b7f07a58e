"""Expressions over keys, as SQL.

Engines disagree on overflow and division by zero, and may evaluate a filter on rows that a later one would remove. So
no expression here ever raises. It gives NULL where it would fault, or where SQL's numbers might stray from the
language's, and SQL's three-valued `AND` and `OR` then let a comparison protect a division, as the language does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Literal, NoReturn, TypeAlias

from einlog.backends.base import Declined
from einlog.backends.database.dialects import Dialect
from einlog.backends.database.projections import finite
from einlog.ir.functions import COMPARISONS

Kind: TypeAlias = Literal["integer", "float", "string", "truth"]

_ARITHMETIC = ("+", "-", "*", "/", "//", "%", "min", "max", "negate", "abs", "floor", "ceil")
TRANSLATED = frozenset({*COMPARISONS, *_ARITHMETIC, "and", "or", "not"})

_EXACT = 2**53
_LONGEST = 50_000
"""Some translations repeat their arguments, so nesting can make the text grow exponentially."""


@dataclass(frozen=True, slots=True)
class Term:
    """`doubts` are conditions on its parts, one of which holds wherever it is NULL. A constant has its `number`."""

    sql: str
    kind: Kind
    doubts: tuple[str, ...] = ()
    number: int | float | None = None


def number(key: int | float) -> Term:
    if isinstance(key, float):
        return Term(f"CAST('{key!r}' AS DOUBLE)" if isfinite(key) else _decline(f"the key {key}"), "float", (), key)
    return Term(f"CAST({key} AS BIGINT)", "integer", (), key) if -(2**63) <= key < 2**63 else _decline("such a key")


def doubtful(sql: str, kind: Kind) -> Term:
    return Term(sql, kind, (f"{sql} IS NULL",))


def apply(function: str, arguments: Sequence[Term], dialect: Dialect) -> Term:
    if sum(len(argument.sql) for argument in arguments) > _LONGEST:
        _decline("so deep an expression")
    kinds = {argument.kind for argument in arguments}
    if function in ("and", "or", "not") and kinds == {"truth"}:
        joined = f" {function.upper()} ".join(argument.sql for argument in arguments)
        return _truth(f"NOT {joined}" if function == "not" else joined, arguments)
    if function in COMPARISONS and kinds in ({"string"}, {"integer"}):
        return compare(function, *arguments)
    if kinds == {"integer"} and function in _ARITHMETIC and function != "/":
        return doubtful(_on_integers(function, arguments, dialect), "integer")
    if kinds and kinds <= {"integer", "float"}:
        return _on_floats(function, [_as_float(argument) for argument in arguments])
    return _decline(f"{function} on these keys")


def compare(function: str, left: Term, right: Term) -> Term:
    operator = {"==": "=", "!=": "<>"}.get(function, function)
    return _truth(f"{left.sql} {operator} {right.sql}", (left, right))


def _truth(sql: str, arguments: Sequence[Term]) -> Term:
    return Term(f"({sql})", "truth", tuple(doubt for argument in arguments for doubt in argument.doubts))


def _on_integers(function: str, arguments: Sequence[Term], dialect: Dialect) -> str:
    def checked(operator: str, left: str, right: str) -> str:
        return dialect.checked[operator].format(left, right)

    a, b, divisor = arguments[0].sql, arguments[-1].sql, arguments[-1].number
    match function:
        case "+" | "-" | "*":
            return checked(function, a, b)
        case "negate":
            return checked("-", "0", a)
        case "abs":
            return f"CASE WHEN {a} < 0 THEN {checked('-', '0', a)} ELSE {a} END"
        case "min" | "max":
            return _extreme(function, a, b)
        case "%" if divisor is not None and 0 < divisor < 2**62:
            return f"(({a} % {b} + {b}) % {b})"
        case "%" | "//":
            # SQL truncates and the language floors. They differ where the remainder's sign is not the divisor's.
            remainder = checked("%", a, b)
            differs = f"sign({remainder}) * sign({b}) < 0"
            if function == "%":
                return f"({remainder} + CASE WHEN {differs} THEN {b} ELSE 0 END)"
            return f"({checked('//', a, b)} - CASE WHEN {differs} THEN 1 ELSE 0 END)"
    return a  # An integer is its own floor and ceiling.


def _on_floats(function: str, arguments: Sequence[Term]) -> Term:
    a, b = arguments[0].sql, arguments[-1].sql
    if function in COMPARISONS:
        return compare(function, *arguments)
    match function:
        case "+" | "-" | "*" | "/":
            result = f"({a} / NULLIF({b}, 0))" if function == "/" else f"({a} {function} {b})"
            return doubtful(f"CASE WHEN {finite(result)} THEN {result} END", "float")
        case "negate" | "abs":
            return doubtful(f"(-{a})" if function == "negate" else f"abs({a})", "float")
        case "min" | "max":
            return doubtful(_extreme(function, a, b), "float")
        case "floor" | "ceil":
            return doubtful(f"CASE WHEN abs({a}) < {_EXACT} THEN CAST({function}({a}) AS BIGINT) END", "integer")
    return _decline(f"{function} on floats")


def _extreme(function: str, a: str, b: str) -> str:
    """LEAST and GREATEST would skip a NULL."""
    first, second = (a, b) if function == "min" else (b, a)
    return f"CASE WHEN {a} <= {b} THEN {first} WHEN {a} > {b} THEN {second} END"


def _as_float(term: Term) -> Term:
    if term.kind == "float":
        return term
    if term.number is not None and abs(term.number) <= _EXACT:
        return number(float(term.number))
    return doubtful(f"CASE WHEN {term.sql} BETWEEN -{_EXACT} AND {_EXACT} THEN CAST({term.sql} AS DOUBLE) END", "float")


def _decline(what: str) -> NoReturn:
    raise Declined(f"SQL is not given {what}")
