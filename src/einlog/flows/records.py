"""A struct while a flow runs, and how Python's containers become one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from einlog.diagnostics import RunError, did_you_mean
from einlog.operators.operator import brief


class Record(tuple[Any, ...]):
    """A tuple whose elements may have labels: `record[0]`, `record["name"]`. No label is the empty one."""

    labels: tuple[str, ...]

    def __new__(cls, elements: Iterable[Any] = (), labels: Iterable[str] | None = None) -> Record:
        record = super().__new__(cls, elements)
        record.labels = ("",) * len(record) if labels is None else tuple(labels)
        return record

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if self.labels.count(key) != 1:
            many = "more than one" if key in self.labels else "no"
            raise RunError(f"the struct has {many} element labelled {key}", fix=did_you_mean(key, self.labels))
        return super().__getitem__(self.labels.index(key))

    def __repr__(self) -> str:
        shown = (f"{label}={item!r}" if label else repr(item) for label, item in zip(self.labels, self, strict=True))
        return f"({', '.join(shown)})"

    def to_dict(self) -> dict[str, Any]:
        if "" in self.labels:
            raise RunError(f"element {self.labels.index('')} of the struct has no label", fix="label every element")
        return {label: self[label] for label in self.labels}


def from_python(value: object) -> Any:
    """Lists, tuples and dicts become records, and NumPy's scalars Python's. All else passes by reference."""
    if isinstance(value, Record):
        return value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return Record(map(from_python, value.values()), value)
    if isinstance(value, list | tuple):
        return Record(map(from_python, value))
    return value.item() if isinstance(value, np.generic) else value


def spread(value: object, parameters: Sequence[str]) -> Record:
    """An element for each of several parameters: the one that has its name as a label, or else the next in order."""
    if not isinstance(value, Record) or len(value) != len(parameters):
        raise mismatch(f"a struct of {len(parameters)}, for ({', '.join(parameters)})", value)
    others = (element for label, element in zip(value.labels, value, strict=True) if label not in parameters)
    named = {label: value[label] for label in value.labels if label in parameters}
    return Record((named[name] if name in named else next(others) for name in parameters), parameters)


def expect_text(value: object) -> str:
    if not isinstance(value, str):
        raise mismatch("a string", value)
    return value


def expect_truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise mismatch("a Boolean", value)
    return value


def expect_record(value: object) -> Record:
    if not isinstance(value, Record):
        raise mismatch("a struct", value)
    return value


def mismatch(wanted: str, value: object) -> RunError:
    if value is None:
        return RunError(f"expected {wanted}, but got nothing", fix="pass an argument, as with --arg")
    return RunError(f"expected {wanted}, but got {brief(value)}", fix=f"make the step before give {wanted}")
