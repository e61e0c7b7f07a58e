"""What a query costs, in seconds. benchmarks/calibrate.py measures the rates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from einlog.ir.nodes import Fixpoint, Node
from einlog.ir.statistics import Statistics
from einlog.ir.traverse import all_nodes, inputs_of, results_of

_ROUNDS = 20
"""A guess: only running a fixpoint can tell."""


@dataclass(frozen=True, slots=True)
class Rates:
    """Seconds to load the engine, to send a statement, and for each entry uploaded, read and produced."""

    start: float
    statement: float
    upload: float
    read: float
    produce: float

    def cost(self, node: Node, statistics: Mapping[int, Statistics], home: str, *, started: bool) -> float:
        inputs = [statistics[tensor] for tensor in inputs_of(node)]
        away = [tensor for tensor in inputs if tensor.home != home]
        read = sum(tensor.entries for tensor in inputs)
        produced = sum(statistics[tensor].entries for tensor in results_of(node))
        seconds = sum(self.statement + self.upload * tensor.entries for tensor in away) + self.produce * produced
        if isinstance(node, Fixpoint):  # Each round scans the inputs and the total.
            seconds += _ROUNDS * (self.statement * len(list(all_nodes([node]))) + self.read * (read + produced / 2))
        else:
            seconds += self.statement + self.read * read
        return seconds if started else seconds + self.start


DUCKDB_RATES = Rates(start=0.16, statement=0.0029, upload=1.9e-8, read=2e-8, produce=1.9e-8)
SPARK_RATES = Rates(start=10.0, statement=1.0, upload=1e-7, read=1e-7, produce=5e-7)
"""Orders of magnitude, not measurements: they depend on the cluster, and the router never picks Spark unasked."""
