"""The backends that a run can use, each made when it is first asked for.

Another package adds one with an entry point in the group `einlog.backends` that names a subclass of `Backend`.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING

from einlog.backends.base import Backend
from einlog.diagnostics import EinlogError, did_you_mean

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_GROUP = "einlog.backends"
_BUILT_IN = {
    "dense": "einlog.backends.dense:DenseBackend",
    "sparse": "einlog.backends.sparse:SparseBackend",
    "database": "einlog.backends.database:DatabaseBackend",
    "spark": "einlog.backends.database:SparkBackend",
    "tucker": "einlog.backends.tucker:TuckerBackend",
}


class Backends(Mapping[str, Backend]):
    """Entry points take a while to scan, so looking up a built-in name never does."""

    def __init__(self) -> None:
        self._made: dict[str, Backend] = {}

    @cached_property
    def _installed(self) -> dict[str, EntryPoint]:
        return _scan(tuple(sys.path))

    def __getitem__(self, name: str) -> Backend:
        if name not in self._made:
            module, _, attribute = _BUILT_IN.get(name, "").partition(":")
            self._made[name] = getattr(import_module(module), attribute)() if module else _load(self._installed[name])
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in _BUILT_IN or name in self._installed

    def __iter__(self) -> Iterator[str]:
        return iter((*_BUILT_IN, *self._installed))

    def __len__(self) -> int:
        return len(_BUILT_IN) + len(self._installed)

    def require(self, name: str) -> None:
        if name != "auto" and name not in self:
            fix = did_you_mean(str(name), self) or f"use auto, {', '.join(self)}"
            raise EinlogError(f"{name} is not a backend", fix=fix)


@lru_cache(maxsize=1)
def _scan(path: tuple[str, ...]) -> dict[str, EntryPoint]:
    """The scan is made again only once the import path has changed."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=_GROUP) if point.name not in (*_BUILT_IN, "auto")}


def _load(point: EntryPoint) -> Backend:
    fix = f"mend or uninstall {point.dist.name if point.dist else 'the package that provides it'}"
    try:
        backend = point.load()()
    except Exception as error:  # It is another package's code.
        raise EinlogError(f"the backend {point.name} cannot be loaded from {point.value}: {error}", fix=fix) from error
    if not isinstance(backend, Backend) or getattr(backend, "name", None) != point.name:
        raise EinlogError(f"{point.value} is not a subclass of Backend with the name {point.name!r}", fix=fix)
    return backend
