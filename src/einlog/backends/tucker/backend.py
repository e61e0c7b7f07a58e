"""What the router and the machine see of the Tucker backend."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from math import inf

from einlog.backends.base import Accumulator, Backend, Declined
from einlog.backends.tucker.choices import Choices, read_choices
from einlog.backends.tucker.errors import even_error
from einlog.backends.tucker.layout import Cluster, clusters_of, demand
from einlog.backends.tucker.relations import Growing
from einlog.backends.tucker.steps import MOST_OPERATIONS, Step
from einlog.backends.tucker.threshold import passing_score
from einlog.data.tensors import Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import axes_in
from einlog.ir.nodes import Combine, Einsum, Fixpoint, Member, Node, Simple
from einlog.ir.statistics import Statistics
from einlog.ir.traverse import inputs_of
from einlog.kernels.context import Context, Kernel, Registers, Settings

_START_SECONDS = 0.02
_SECONDS_AN_OPERATION = 5e-11
_SECONDS_A_FACT = 5e-7


class TuckerBackend(Backend):
    """It runs the joins, unions and recursion of relations. Anything with values stays on an exact backend."""

    name = "tucker"

    def supports(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> bool:
        read_choices(settings)  # A bad option is refused while planning, before any work.
        match node:
            case Fixpoint():
                return node.accumulate and all(member.semiring.add == "or" for member in node.members)
            case Einsum():
                return node.semiring.add == "or" and bool(node.operands or node.guard.required)
            case Combine():
                whole = all(len(read.terms) == len(axes_in(read)) == len(node.output) for read in node.operands)
                return node.semiring.add == "or" and bool(node.operands and node.output) and whole
        return False

    def cost(self, node: Node, statistics: Mapping[int, Statistics], settings: Settings) -> float:
        """Infinite unless a tolerance is given and can be met. The errors of a whole recursion have no prediction."""
        choices = read_choices(settings)
        if choices.tolerance is None or not isinstance(node, Einsum | Combine):
            return inf
        unnamed = {tensor: [""] * len(statistics[tensor].shape) for tensor in inputs_of(node)}
        passing = passing_score(choices.temperature_of(node))
        seconds = sum(_seconds(part, statistics, choices, passing, settings) for part in clusters_of(node, unnamed))
        facts = sum(statistics[tensor].entries for tensor in (*inputs_of(node), node.result))
        return _START_SECONDS + seconds + _SECONDS_A_FACT * facts

    def prepare(self, node: Simple) -> Kernel:
        assert isinstance(node, Einsum | Combine)
        return partial(_run, node)

    def accumulator(self, member: Member, context: Context) -> Accumulator:
        return Growing(member, context) if member.initial.terms else super().accumulator(member, context)


def _run(node: Einsum | Combine, registers: Registers, context: Context) -> Tensor:
    try:
        return Step(node, registers, context).run()
    except Declined as cause:  # The machine would move the node too, but without saying why.
        from einlog.backends.sparse import SparseBackend

        result = SparseBackend().prepare(node)(registers, context)
        context.action = f"moved to sparse, since {cause}"
        return result


def _seconds(
    cluster: Cluster, statistics: Mapping[int, Statistics], choices: Choices, passing: float, settings: Settings
) -> float:
    """The time at the lowest dimension that meets the tolerance."""
    sizes: dict[Axis, int] = {}
    for atom in cluster.atoms:
        for axis, size in zip(atom.read.terms, statistics[atom.read.tensor].shape, strict=True):
            assert isinstance(axis, Axis)
            sizes[axis] = max(1, size, sizes.get(axis, 0))
    facts = [statistics[atom.read.tensor].entries for atom in cluster.atoms]
    for dimension in choices.dimensions(max(sizes.values(), default=1)):
        noise = {axis: choices.noise(size, dimension) for axis, size in sizes.items()}
        if even_error(cluster, facts, sizes, noise, passing) <= (choices.tolerance or 0):
            needs = demand(cluster, sizes, {a: choices.width(size, dimension) for a, size in sizes.items()}, facts)
            fits = needs.memory <= settings.memory and needs.operations <= MOST_OPERATIONS
            return needs.operations * _SECONDS_AN_OPERATION if fits else inf
    return inf
