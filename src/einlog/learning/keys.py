"""The keys along a parameter's axes. They are stored with it, so that a saved row never lands on another key."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from einlog.data.dictionaries import Dictionary, Positions
from einlog.diagnostics import DataError
from einlog.ir.symbols import Key

FORMAT = 1
"""The version of a checkpoint, and of the keys in a module's state."""


@dataclass(frozen=True, slots=True)
class AxisKeys:
    """The keys of a domain, in the order of its codes."""

    domain: str
    keys: Sequence[Key]

    @classmethod
    def of(cls, domain: str, dictionary: Dictionary) -> AxisKeys:
        assert dictionary.size is not None
        if isinstance(dictionary, Positions):
            return cls(domain, range(dictionary.size))
        return cls(domain, dictionary.decode(np.arange(dictionary.size)).tolist())


Layouts = Mapping[str, tuple[AxisKeys, ...]]


def describe(layouts: Layouts) -> dict[str, Any]:
    """The layouts as JSON data. A range is written as its size."""
    domains = {axis.domain: axis.keys for axes in layouts.values() for axis in axes}
    return {
        "format": FORMAT,
        "parameters": {name: [axis.domain for axis in axes] for name, axes in layouts.items()},
        "domains": {name: len(keys) if isinstance(keys, range) else keys for name, keys in domains.items()},
    }


def read_layouts(description: Any, origin: str) -> Layouts:
    """The inverse of `describe`."""
    try:
        if description["format"] != FORMAT:
            raise DataError(
                f"{origin} has the format {description['format']!r}, and this Einlog reads format {FORMAT}",
                fix="upgrade Einlog",
            )
        domains = {name: _keys(keys) for name, keys in description["domains"].items()}
        return {
            name: tuple(AxisKeys(domain, domains[domain]) for domain in axes)
            for name, axes in description["parameters"].items()
        }
    except (AttributeError, KeyError, OverflowError, TypeError):
        raise DataError(f"{origin} is damaged: the keys of its parameters cannot be read") from None


def _keys(described: Any) -> Sequence[Key]:
    if isinstance(described, int):
        return range(len(range(described)))
    if len(set(described)) != len(described):
        raise KeyError
    return list(described)


def reordered(
    name: str, values: torch.Tensor, saved: Sequence[AxisKeys], wanted: Sequence[AxisKeys], origin: str, fix: str
) -> torch.Tensor:
    """Saved values with their rows in the order of the wanted keys, which must be the same keys."""
    shape = tuple(len(axis.keys) for axis in wanted)
    if tuple(values.shape) != shape or tuple(len(axis.keys) for axis in saved) != shape:
        raise DataError(f"{name} has the shape {tuple(values.shape)} in {origin}, but {shape} in the program", fix=fix)
    for position, (theirs, ours) in enumerate(zip(saved, wanted, strict=True)):
        if theirs.keys == ours.keys:
            continue
        rows = {key: row for row, key in enumerate(theirs.keys)}
        if missing := [key for key in ours.keys if key not in rows]:
            known = set(ours.keys)
            extra = next(key for key in theirs.keys if key not in known)
            raise DataError(
                f"{name} has other keys along {ours.domain} in {origin}: it has {extra!r} and lacks {missing[0]!r}",
                fix=fix,
            )
        values = values.index_select(position, torch.tensor([rows[key] for key in ours.keys], device=values.device))
    return values
