"""A flow as data: GenC's seven abstractions and its constants."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Value:
    """`label` names an element of a struct. `type` is GenC's annotation, kept as the bytes that it came in."""

    label: str = field(default="", kw_only=True, repr=False)
    mimetype: str = field(default="", kw_only=True, repr=False)
    type: bytes | None = field(default=None, kw_only=True, repr=False)


@dataclass(frozen=True)
class Constant(Value):
    """A string, Boolean, number or bytes; `None` for no value; or any object, held by reference."""

    value: object


@dataclass(frozen=True)
class Opaque(Value):
    """A protobuf `Any`, which Einlog carries and never opens."""

    kind: Literal["tensor", "custom_value"]
    type_url: str
    payload: bytes


@dataclass(frozen=True)
class Call(Value):
    function: Value
    argument: Value | None = None


@dataclass(frozen=True)
class Lambda(Value):
    """A lambda has one parameter. One that is called `(a, b)` stands for a struct of those, in a saved flow too."""

    parameter: str
    result: Value

    @property
    def elements(self) -> list[str]:
        inside, closed, _ = self.parameter.removeprefix("(").partition(")")
        return inside.split(", ") if closed and self.parameter.startswith("(") and ", " in inside else []


@dataclass(frozen=True)
class Reference(Value):
    name: str


@dataclass(frozen=True)
class Struct(Value):
    elements: tuple[Value, ...]


@dataclass(frozen=True)
class Selection(Value):
    source: Value
    index: int


@dataclass(frozen=True)
class Block(Value):
    """Each local sees those before it."""

    locals: tuple[tuple[str, Value], ...]
    result: Value


@dataclass(frozen=True)
class Intrinsic(Value):
    """An operator, with the parameter that is fixed when the flow is written."""

    uri: str
    static: Value | None = None
