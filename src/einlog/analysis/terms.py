"""A program after analysis: names are resolved, keys are told from values, and every sum is written out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal as Choice
from typing import TypeAlias

from einlog.diagnostics import Span
from einlog.ir.expressions import EntryRule, Literal
from einlog.ir.traverse import children, walk


@dataclass(frozen=True, slots=True)
class Term:
    span: Span | None = field(default=None, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Var(Term):
    """Unique in its statement: a wildcard or a binder's variable has `#` and a number after the name as written."""

    name: str

    @property
    def written(self) -> str:
        return self.name.partition("#")[0]


@dataclass(frozen=True, slots=True)
class Size(Term):
    domain: str


@dataclass(frozen=True, slots=True)
class KeyOp(Term):
    function: str
    arguments: tuple[Key, ...]


@dataclass(frozen=True, slots=True)
class Sliced(Term):
    """The index that a slice reads, where `variable` counts its positions."""

    variable: Var
    start: Key | None
    stop: Key | None
    step: int


Key: TypeAlias = Var | Literal | Size | KeyOp | Sliced


@dataclass(frozen=True, slots=True)
class Const(Term):
    value: float


@dataclass(frozen=True, slots=True)
class Numeric(Term):
    """A key, as a number."""

    key: Key


@dataclass(frozen=True, slots=True)
class Ref(Term):
    name: str
    indices: tuple[Key, ...]


@dataclass(frozen=True, slots=True)
class Add(Term):
    terms: tuple[tuple[str, Value], ...]


@dataclass(frozen=True, slots=True)
class Mul(Term):
    """Factors, each after `*` or `/`."""

    factors: tuple[tuple[str, Value], ...]


@dataclass(frozen=True, slots=True)
class Fn(Term):
    """An elementwise function or operator. Only `score` sets `rule`; otherwise lowering decides it."""

    name: str
    arguments: tuple[Value, ...]
    rule: EntryRule | None = None


@dataclass(frozen=True, slots=True)
class Parenthesised(Term):
    """A group. None is left once sums are placed."""

    inner: Value


@dataclass(frozen=True, slots=True)
class Reduce(Term):
    operator: str
    variables: tuple[Var, ...]
    body: Value
    guard: Formula | None = None


@dataclass(frozen=True, slots=True)
class Plain(Term):
    """A value read as under `=`, wherever it stands, with the entries that it has there."""

    inner: Value


@dataclass(frozen=True, slots=True)
class Truth(Term):
    """A formula as 0 or 1. `Even` and `Odd` count as a `relation`, so they can select."""

    formula: Formula
    relation: bool = False


@dataclass(frozen=True, slots=True)
class Score(Term):
    formula: Formula


@dataclass(frozen=True, slots=True)
class Normal(Term):
    function: str
    argument: Value
    along: tuple[Var, ...]


@dataclass(frozen=True, slots=True)
class Piece(Term):
    """An argument of `concat` or of an operator, with the variables that it flattens or hands over whole."""

    value: Value
    flattened: tuple[Var, ...] = ()


@dataclass(frozen=True, slots=True)
class Concat(Term):
    pieces: tuple[Piece, ...]
    into: Var


@dataclass(frozen=True, slots=True)
class Split(Term):
    piece: Piece
    into: tuple[Var, ...]


@dataclass(frozen=True, slots=True)
class Drop(Term):
    argument: Value
    rate: Value
    site: int


@dataclass(frozen=True, slots=True)
class Op(Term):
    """An operator's call: a value, or a formula if it returns a truth or a key. `result` takes a vector or a key.

    Until sums are placed it may return `any`: a vector if nothing else has the variable of its `result`, else a value.
    """

    name: str
    returns: Choice["value", "vector", "truth", "key", "any"]
    arguments: tuple[Key | Piece, ...]
    result: Var | None = None


Value: TypeAlias = (
    Const | Numeric | Ref | Add | Mul | Fn | Parenthesised | Reduce | Plain | Truth | Score | Normal | Concat | Split
    | Drop | Op
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Atom(Term):
    """The tensor has an entry there."""

    name: str
    indices: tuple[Key, ...]


@dataclass(frozen=True, slots=True)
class Test(Term):
    """A condition on keys. One written with `=` may bind a variable that stands alone on a side."""

    condition: KeyOp
    assigns: bool = False


@dataclass(frozen=True, slots=True)
class Compare(Term):
    """A comparison of values. The operator `=` may bind the variable on the left."""

    operator: str
    left: Value
    right: Value


@dataclass(frozen=True, slots=True)
class Degree(Term):
    """A value as an atom of `score`."""

    value: Value


@dataclass(frozen=True, slots=True)
class In(Term):
    key: Key
    domain: str


@dataclass(frozen=True, slots=True)
class Not(Term):
    operand: Formula


@dataclass(frozen=True, slots=True)
class And(Term):
    parts: tuple[Formula, ...]


@dataclass(frozen=True, slots=True)
class Or(Term):
    parts: tuple[Formula, ...]


@dataclass(frozen=True, slots=True)
class Implies(Term):
    """Only in `score`; elsewhere it is written with `not` and `or`."""

    premise: Formula
    conclusion: Formula


@dataclass(frozen=True, slots=True)
class Exists(Term):
    """In `score`, one that is `universal` is `forall`, and `domains` holds each `in`.

    Elsewhere `forall x: F` is `not exists x: not F`, and `universal` only records how it was written.
    """

    variables: tuple[Var, ...]
    body: Formula
    universal: bool = False
    domains: tuple[In, ...] = ()


@dataclass(frozen=True, slots=True)
class Choose(Term):
    """`(r, s) = argmax(r, s: body if guard)`."""

    function: Choice["argmax", "argmin", "sample"]
    along: tuple[Var, ...]
    body: Value
    guard: Formula | None
    site: int


Formula: TypeAlias = Atom | Test | Compare | Degree | In | Not | And | Or | Implies | Exists | Choose | Op


@dataclass(frozen=True, slots=True)
class Definition(Term):
    """An equation, or a rule if it has no `body`: then the `guard` is its formula.

    The operator projects the `projected` variables, and whatever lands on one position. `virtual` lists the positions
    marked with `*`.
    """

    name: str
    indices: tuple[Key, ...]
    operator: str
    body: Value | None
    guard: Formula | None
    projected: tuple[Var, ...] = ()
    virtual: tuple[int, ...] = ()


def occurrences(term: object) -> list[Var]:
    """Every occurrence of a variable that the term does not itself bind, left to right."""
    found, pending = [], [term]
    while pending:
        part = pending.pop()
        if type(part) is Var:
            found.append(part)
        elif type(part) is Reduce or type(part) is Exists or type(part) is Piece:
            bound = part.flattened if type(part) is Piece else part.variables  # type: ignore[union-attr]
            found += [variable for variable in occurrences(children(part)) if variable not in bound]
        else:
            pending += children(part)[::-1]
    return found


def free(*terms: object) -> tuple[Var, ...]:
    return tuple(dict.fromkeys(occurrences(terms)))


def reads(term: object) -> Iterator[Ref | Atom]:
    return (part for part in walk(term) if isinstance(part, Ref | Atom))


def conjuncts(formula: Formula | None) -> list[Formula]:
    if isinstance(formula, And):
        return [inner for part in formula.parts for inner in conjuncts(part)]
    return [] if formula is None else [formula]


def flattened(formula: Formula | None) -> list[Formula]:
    """The conjuncts, with those inside each `exists`."""
    return [
        inner for part in conjuncts(formula) for inner in (flattened(part.body) if isinstance(part, Exists) else [part])
    ]


def unsigned(value: Value) -> Value:
    while isinstance(value, Fn) and value.name == "negate":
        value = value.arguments[0]
    return value


def conjoin(parts: list[Formula]) -> Formula:
    return parts[0] if len(parts) == 1 else And(tuple(parts))


def negation(formula: Formula) -> Formula:
    """`not formula`, pushed in where that cancels another `not` and so lets an atom bind."""
    match formula:
        case Not(operand):
            return operand
        case Or(parts):
            return And(tuple(map(negation, parts)), span=formula.span)
        case Test(condition):
            return Test(KeyOp("not", (condition,)), span=formula.span)
    return Not(formula, span=formula.span)
