"""The sparse backend, which can run every node."""

from __future__ import annotations

from collections.abc import Mapping

from einlog.backends.base import Backend
from einlog.ir.nodes import Node, Simple
from einlog.ir.statistics import Statistics
from einlog.ir.traverse import inputs_of, results_of
from einlog.kernels.context import Kernel, Settings

_SECONDS_A_CALL = 1e-4
_SECONDS_AN_ENTRY = 4e-8


class SparseBackend(Backend):
    name = "sparse"

    def supports(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> bool:
        return True

    def cost(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> float:
        tensors = (*inputs_of(node), *results_of(node))
        return _SECONDS_A_CALL + _SECONDS_AN_ENTRY * sum(statistics[id].entries for id in tensors if id in statistics)

    def prepare(self, node: Simple) -> Kernel:
        from einlog.kernels import general

        return general.prepare(node)
