"""Choosing a backend for each node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from einlog.ir.nodes import Combine, Einsum, Fixpoint, Map, Node
from einlog.ir.statistics import Statistics
from einlog.ir.traverse import inputs_of
from einlog.kernels.context import Settings


class Engine(Protocol):
    """What the planner knows of a backend."""

    @property
    def pairwise(self) -> bool: ...

    def supports(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> bool: ...

    def cost(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> float: ...


@dataclass(frozen=True, slots=True)
class Router:
    """`backend` is a name, or "auto" to follow the `policy`: "cost" or "static". The sparse backend can run anything.

    With `differentiable`, gradients must flow through every real tensor.
    """

    engines: Mapping[str, Engine]
    settings: Settings
    backend: str = "auto"
    policy: str = "cost"
    differentiable: bool = False

    def route(self, node: Node, statistics: Mapping[int, Statistics]) -> tuple[str, str]:
        """The backend's name, and why it was chosen."""
        if self.backend != "auto" and self.engines[self.backend].supports(node, statistics, self.settings):
            return self.backend, "asked for"
        if isinstance(node, Fixpoint) and node.accumulate:
            return "sparse", "a fixpoint with deltas"
        dense = self.engines["dense"].supports(node, statistics, self.settings)
        if not any(statistics[tensor].keyed for tensor in inputs_of(node)) and dense:
            return "dense", "all its inputs are arrays"
        if not dense or not isinstance(node, Einsum | Map | Combine):
            return "sparse", "it has keyed axes"
        costs = {name: self.engines[name].cost(node, statistics, self.settings) for name in ("sparse", "dense")}
        return min(costs, key=costs.__getitem__), ", ".join(
            f"{name} {cost * 1e3:.2g} ms" for name, cost in costs.items()
        )
