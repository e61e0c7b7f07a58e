"""The backends that a run can use, each made when it is first asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib import import_module

from einlog.backends.base import Backend
from einlog.diagnostics import EinlogError, did_you_mean

_BUILT_IN = {
    "dense": "einlog.backends.dense:DenseBackend",
    "sparse": "einlog.backends.sparse:SparseBackend",
    "database": "einlog.backends.database:DatabaseBackend",
    "spark": "einlog.backends.database:SparkBackend",
    "tucker": "einlog.backends.tucker:TuckerBackend",
}


class Backends(Mapping[str, Backend]):
    def __init__(self) -> None:
        self._made: dict[str, Backend] = {}

    def __getitem__(self, name: str) -> Backend:
        if name not in self._made:
            module, _, attribute = _BUILT_IN[name].partition(":")
            self._made[name] = getattr(import_module(module), attribute)()
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in _BUILT_IN

    def __iter__(self) -> Iterator[str]:
        return iter(_BUILT_IN)

    def __len__(self) -> int:
        return len(_BUILT_IN)

    def require(self, name: str) -> None:
        if name != "auto" and name not in self:
            raise EinlogError(
                f"{name} is not a backend", fix=did_you_mean(name, self) or f"use auto, {', '.join(self)}"
            )
