"""What a saved graph may hold, read off the annotations of the graph's own classes."""

from __future__ import annotations

from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import SimpleNamespace, UnionType
from typing import Any, ForwardRef, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from einlog.ir import symbols
from einlog.ir.graph import EinsumGraph

_ALIASES = {"Key": symbols.Key, "Option": symbols.Option}
"""`Option` is recursive, and so a string, which modules that import it cannot resolve alone."""


class Field(NamedTuple):
    """One whose value is its `default` is not written."""

    hint: Any
    default: object


@cache
def fields_of(kind: type) -> dict[str, Field]:
    hints = get_type_hints(kind, localns=_ALIASES)
    return {
        field.name: Field(
            hints[field.name], field.default if field.default_factory is MISSING else field.default_factory()
        )
        for field in fields(kind)
    }


def choices(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or else the one type."""
    if isinstance(hint, ForwardRef | str):
        holder: Any = SimpleNamespace(__annotations__={"value": hint})
        return choices(get_type_hints(holder, _ALIASES)["value"])
    if get_origin(hint) in (Union, UnionType):
        return tuple(choice for member in get_args(hint) for choice in choices(member))
    return (hint,)


def describe() -> dict[str, Any]:
    """Every class that a graph can hold, with its fields and their defaults. It is fixed for each version."""
    classes: dict[str, Any] = {}

    def name(hint: Any) -> str:
        if isinstance(hint, ForwardRef | str) or hint is ...:
            return "..."
        if len(choices(hint)) > 1:
            return " | ".join(sorted({name(choice) for choice in choices(hint)}))
        if origin := get_origin(hint):
            arguments = map(repr if origin is Literal else name, get_args(hint))
            return f"{'Literal' if origin is Literal else origin.__name__}[{', '.join(arguments)}]"
        if hint.__name__ not in classes and is_dataclass(hint) and isinstance(hint, type):
            classes[hint.__name__] = listed = {}
            for label, field in fields_of(hint).items():
                listed[label] = name(field.hint) + ("" if field.default is MISSING else f" = {field.default!r}")
        elif issubclass(hint, Enum):
            classes[hint.__name__] = [member.name for member in hint]
        return str(hint.__name__)

    name(EinsumGraph)
    return dict(sorted(classes.items()))
