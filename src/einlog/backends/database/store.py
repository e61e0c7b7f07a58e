"""One run's engine, and what it has been sent."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from einlog.backends.database.engine import Engine, Stored
from einlog.backends.database.keys import Term, number
from einlog.backends.database.tables import Table, rows_of
from einlog.data.dictionaries import Dictionary, Listed
from einlog.data.tensors import Tensor
from einlog.ir.expressions import KeyExpression, Read
from einlog.kernels.context import Context, Registers
from einlog.kernels.keys import code_of, constant


class Store:
    """Each tensor, domain and string is uploaded once, however many rounds read it."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._tensors: WeakKeyDictionary[Tensor, Table] = WeakKeyDictionary()
        self._domains: dict[Listed, Stored] = {}
        self._strings: dict[str, Stored] = {}

    def holds(self, tensor: Tensor) -> bool:
        return isinstance(tensor, Table) and tensor.parts[0].engine is self.engine

    def table(self, tensor: Tensor, context: Context) -> Table:
        if isinstance(tensor, Table) and self.holds(tensor):
            return tensor
        if tensor not in self._tensors:
            statistics = tensor.statistics()
            rank, valued = len(statistics.shape), not statistics.boolean and context.arrays.dtype != object
            stored = self.engine.upload(rows_of(tensor, rank, valued, context.arrays))
            self._tensors[tensor] = Table([stored], rank, valued, context.arrays)
        return self._tensors[tensor]

    def keys(self, domain: Listed) -> Stored:
        keys = domain.keys
        if domain not in self._domains or self._domains[domain].rows != len(keys):
            self._domains[domain] = self.engine.upload([{"code": np.arange(len(keys), dtype=np.int64), "word": keys}])
        return self._domains[domain]

    def string(self, text: str) -> Stored:
        if text not in self._strings:
            self._strings[text] = self.engine.upload([{"word": np.array([text], object)}])
        return self._strings[text]


class RunCatalog:
    """The catalog of one kernel call."""

    def __init__(self, store: Store, registers: Registers, context: Context) -> None:
        self.store, self.registers, self.context = store, registers, context
        self.dialect = store.engine.dialect

    def table(self, read: Read) -> str:
        return self.store.table(self.registers[read.tensor], self.context).sql

    def valued(self, read: Read) -> bool:
        return self.store.table(self.registers[read.tensor], self.context).valued

    def domain(self, name: str) -> Dictionary:
        return self.context.domains[name]

    def domain_at(self, read: Read, position: int) -> Dictionary:
        return self.context.domain(read.tensor, position)

    def keys(self, domain: Listed) -> str:
        return self.store.keys(domain).name

    def constant(self, expression: KeyExpression) -> Term:
        key = constant(expression, self.registers, self.context)
        if isinstance(key, str):
            return Term(f"(SELECT max(word) FROM {self.store.string(key).name})", "string")
        return number(key)

    def code(self, expression: KeyExpression, domain: Dictionary) -> str | None:
        code = code_of(constant(expression, self.registers, self.context), domain)
        return None if code is None else str(code)
