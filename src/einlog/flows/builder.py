"""Writing flows in Python. `trace` runs a function once on placeholders, and records its calls as one flat block."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from einlog.diagnostics import ProgramError
from einlog.flows import formats
from einlog.flows.media import Media
from einlog.flows.records import Record
from einlog.flows.values import Block, Call, Constant, Intrinsic, Lambda, Reference, Selection, Struct, Value
from einlog.operators.operator import is_torch


@dataclass(frozen=True)
class _Trace:
    """Nested traces share `taken`, so that no name hides another."""

    taken: dict[str, int]
    bound: list[tuple[str, Value]] = field(default_factory=list)

    def fresh(self, stem: str) -> str:
        self.taken[stem] = self.taken.get(stem, 0) + 1
        return stem if self.taken[stem] == 1 else f"{stem}#{self.taken[stem]}"


_TRACE: ContextVar[_Trace | None] = ContextVar("trace", default=None)


class Flow:
    """A flow or a part of one, not yet run. Calling it and selecting from it build larger ones."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def __call__(self, /, *arguments: object, **labelled: object) -> Flow:
        """One argument is passed as it is; several, or labelled ones, as a struct."""
        argument: Value | None = None
        if labelled or len(arguments) > 1:
            argument = _struct([*arguments, *labelled.values()], [""] * len(arguments) + list(labelled))
        elif arguments:
            argument = as_value(arguments[0])
        call, current = Call(self.value, argument), _TRACE.get()
        if current is None:
            return Flow(call)
        name = current.fresh("step")
        current.bound.append((name, call))
        return Flow(Reference(name))

    def __getitem__(self, index: int) -> Flow:
        if type(index) is not int:
            raise ProgramError(f"a flow selects by position, not by {index!r}", fix="write the position, from 0")
        return Flow(Selection(self.value, index))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .txtpb or a .binpb file."""
        formats.write(self.value, Path(path))

    def __repr__(self) -> str:
        return f"<Flow: {type(self.value).__name__.lower()}>"

    def _not_yet(self, *_: object) -> NoReturn:
        raise ProgramError(
            "Python is asked to test, compare, format or unpack a value that the flow has not computed yet",
            fix="use conditional, prompt_template, a position such as x[0], or a custom_function",
        )

    __bool__ = __iter__ = __format__ = __eq__ = __str__ = _not_yet


def load(path: str | os.PathLike[str]) -> Flow:
    """Read a .txtpb or a .binpb file. Nothing in it runs."""
    return Flow(formats.read(Path(path)))


def trace(function: Callable[..., object]) -> Flow:
    """Make a lambda of a Python function. Several parameters are the elements of one struct."""
    names = _parameters(function)
    current = _new_trace()
    parameter = current.fresh(names[0] if len(names) == 1 else f"({', '.join(names)})" if names else "_")
    whole = Flow(Reference(parameter))
    given = [whole] if len(names) == 1 else [whole[index] for index in range(len(names))]
    return Flow(Lambda(parameter, _record(current, lambda: function(*given))))


def trace_branch(branch: object) -> Value:
    """A function of no arguments, whose calls are made only if the branch is taken; or a constant."""
    if inspect.isfunction(branch) and not _parameters(branch):
        return _record(_new_trace(), branch)
    if _TRACE.get() is not None and _uses_names(value := as_value(branch)):
        raise ProgramError(
            f"this branch, a {type(value).__name__.lower()}, would be computed whether or not it is taken",
            fix="write it as lambda: ...",
        )
    return as_value(branch)


def operator(uri: str, static: object = None) -> Flow:
    """Any operator, by its URI. A list is a static struct."""
    return Flow(Intrinsic(uri, None if static is None else as_value(static)))


def as_value(thing: object) -> Value:
    """Lists, tuples and dicts become structs, Python functions are traced, and all else is a constant."""
    match thing:
        case Flow():
            return thing.value
        case Value():
            return thing
        case Record():
            return _struct(thing, thing.labels)
        case list() | tuple():
            return _struct(thing, [""] * len(thing))
        case Mapping() if all(isinstance(key, str) for key in thing):
            return _struct(list(thing.values()), list(thing))
        case Media(data, mimetype):
            return Constant(data, mimetype=mimetype)
        case np.generic():
            return Constant(thing.item())
    if inspect.isfunction(thing):
        return trace(thing).value
    if inspect.isroutine(thing) or is_torch(thing, "Module"):
        raise _untraceable(thing)
    return Constant(thing)


def _struct(elements: Sequence[object], labels: Sequence[str]) -> Struct:
    return Struct(tuple(replace(as_value(e), label=label) for e, label in zip(elements, labels, strict=True)))


def _uses_names(value: Value) -> bool:
    if isinstance(value, Struct):
        return any(map(_uses_names, value.elements))
    return isinstance(value, Reference | Selection)


def _parameters(function: Callable[..., object]) -> list[str]:
    """Those without a default."""
    return [name for name, p in inspect.signature(function).parameters.items() if p.default is p.empty]


def _new_trace() -> _Trace:
    outer = _TRACE.get()
    return _Trace(outer.taken if outer else {})


def _record(current: _Trace, function: Callable[[], object]) -> Value:
    token = _TRACE.set(current)
    try:
        result = as_value(function())
    except (AttributeError, TypeError) as error:
        if "'Flow'" not in str(error):
            raise
        raise _untraceable(error) from error
    finally:
        _TRACE.reset(token)
    return Block(tuple(current.bound), result) if current.bound else result


def _untraceable(what: object) -> ProgramError:
    return ProgramError(
        f"a flow holds calls of operators, and no other Python: {what}",
        fix='name the function in Runtime(functions={...}) and call custom_function("name")',
    )
