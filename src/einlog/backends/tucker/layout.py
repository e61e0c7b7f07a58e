"""Which atoms of a rule are joined on their cores, and what that takes.

A variable that two atoms share and nothing else needs is summed on the cores, which makes those atoms one cluster. Any
other that is still needed has to be extracted, key by key. One that a single atom has is projected before embedding.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod

from opt_einsum import contract_path, get_symbol

from einlog.ir.axes import Axis
from einlog.ir.expressions import KeyExpression, Read, TensorID, axes_in
from einlog.ir.nodes import Combine, Einsum
from einlog.kernels.views import stand_in

BLOCK_CELLS = 2**21


@dataclass(frozen=True, slots=True)
class Atom:
    """`read` is the `source` with a stand-in axis for each of the `constants`. `free` lists its embedded variables."""

    source: Read
    read: Read
    free: tuple[Axis, ...]
    constants: Mapping[Axis, KeyExpression]


@dataclass(frozen=True, slots=True)
class Cluster:
    """Atoms whose cores are multiplied or, in a `union`, added, and the axes on which the result is extracted."""

    atoms: tuple[Atom, ...]
    kept: tuple[Axis, ...]
    union: bool = False

    @property
    def cores(self) -> list[tuple[Axis, ...]]:
        return [self.kept] if self.union else [atom.free for atom in self.atoms]

    @property
    def axes(self) -> list[Axis]:
        return list(dict.fromkeys(axis for atom in self.atoms for axis in (*atom.free, *atom.constants)))

    @property
    def modes(self) -> list[Axis]:
        """The variable of each axis of the joined core. One that several atoms have is there several times."""
        return [axis for core in self.cores for axis in core if axis in self.kept]

    def joining(self) -> str:
        """The einsum from the atoms' cores to the joined core."""
        fresh = map(get_symbol, count())
        summed = {axis: next(fresh) for axis in self.axes if axis not in self.kept}
        cores = ["".join(summed.get(axis) or next(fresh) for axis in core) for core in self.cores]
        return ",".join(cores) + "->" + "".join(mode for mode in "".join(cores) if mode not in summed.values())

    def extracting(self) -> str:
        """The einsum from the joined core, and a factor matrix for each of its modes, to the scores."""
        keys = {axis: get_symbol(place) for place, axis in enumerate(self.kept)}
        modes = [get_symbol(len(keys) + place) for place in range(len(self.modes))]
        factors = [keys[axis] + mode for axis, mode in zip(self.modes, modes, strict=True)]
        return ",".join(["".join(modes), *factors]) + "->" + "".join(keys.values())

    def block_rows(self, sizes: Mapping[Axis, int]) -> int:
        """How many keys of the first kept axis are extracted at once."""
        return max(1, BLOCK_CELLS // max(1, prod(sizes[axis] for axis in self.kept[1:])))


def _atom(read: Read, wanted: Collection[Axis], first: int, domains: Sequence[str]) -> Atom:
    terms = [t if isinstance(t, Axis) else stand_in(first + p, domains[p]) for p, t in enumerate(read.terms)]
    constants = {axis: term for axis, term in zip(terms, read.terms, strict=True) if axis is not term}
    return Atom(read, Read(read.tensor, tuple(terms)), tuple(a for a in axes_in(read) if a in wanted), constants)


def clusters_of(node: Einsum | Combine, domains: Mapping[TensorID, Sequence[str]]) -> list[Cluster]:
    """`domains` names the domain at each position of each tensor that is read."""
    if isinstance(node, Combine):
        return [Cluster(tuple(Atom(read, read, node.output, {}) for read in node.operands), node.output, union=True)]
    reads, guard = (*node.operands, *node.guard.required), node.guard
    uses = Counter(axis for read in reads for axis in axes_in(read))
    needed = {*node.output, *axes_in(*guard.conditions, *guard.negated, *(part.key for part in node.computed))}
    needed |= {axis for axis, atoms in uses.items() if atoms > 2}
    summed = {axis for axis, atoms in uses.items() if atoms == 2} - needed
    widest = max((len(read.terms) for read in reads), default=0)
    groups: list[list[Atom]] = []
    for number, read in enumerate(reads, 1):
        atom = _atom(read, needed | summed, number * widest, domains[read.tensor])
        shared = summed.intersection(atom.free)
        linked = [group for group in groups if any(shared.intersection(other.free) for other in group)]
        groups = [group for group in groups if group not in linked] + [[*(a for g in linked for a in g), atom]]
    return [
        Cluster(tuple(group), tuple(axis for axis in axes_in(*(a.read for a in group)) if axis in needed))
        for group in groups
    ]


@dataclass(frozen=True, slots=True)
class Demand:
    operations: float
    memory: float


def demand(cluster: Cluster, sizes: Mapping[Axis, int], widths: Mapping[Axis, int], facts: Sequence[float]) -> Demand:
    """The arithmetic and the bytes of one cluster, given each axis's keys and columns and each atom's facts."""
    cores = [tuple(widths[axis] for axis in core) for core in cluster.cores]
    held = sum(prod(map(float, core)) for core in cores)
    held += sum({axis.domain: float(sizes[axis]) * widths[axis] for axis in cluster.axes}.values())
    operations = 0.0
    for atom, rows in zip(cluster.atoms, facts, strict=True):
        rest = prod(float(widths[axis]) for axis in atom.free[1:])
        keys = sizes[atom.free[0]] if atom.free else 1
        operations += 2 * rest * (rows + min(rows, keys) * (widths[atom.free[0]] if atom.free else 1))
        held += min(rows, keys) * rest
    block, blocks = dict(sizes), 1
    if cluster.kept:
        first = cluster.kept[0]
        block[first] = max(1, min(sizes[first], cluster.block_rows(sizes)))
        blocks = -(-sizes[first] // block[first])
    extracted = [tuple(widths[axis] for axis in cluster.modes), *((block[a], widths[a]) for a in cluster.modes)]
    for equation, shapes, times in ((cluster.joining(), cores, 1), (cluster.extracting(), extracted, blocks)):
        _, plan = contract_path(equation, *shapes, shapes=True)
        operations += float(plan.opt_cost) * times
        held += 2 * float(plan.largest_intermediate)
    return Demand(operations, 8 * held)
