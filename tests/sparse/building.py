"""Nodes written as short rules, and run on the sparse backend with the tuned path on or off.

An atom is a capital and its terms: `Exy`. A small letter is a variable and a digit a constant. `!Exy` is negated, and
`x<y` a condition. Every column has the one domain of all integers.
"""

import re
from itertools import count

import numpy as np

from einlog.backends.sparse import SparseBackend
from einlog.data.dictionaries import Positions
from einlog.data.tensors import Dense, Exchange
from einlog.ir.axes import Axis
from einlog.ir.expressions import Guard, KeyCall, Literal, Read
from einlog.ir.graph import TensorType
from einlog.ir.instructions import slot_name
from einlog.ir.nodes import Clause, Computed, Einsum, Fixpoint, Member, Recall
from einlog.ir.semirings import BOOLEAN
from einlog.kernels.arrays import NumpyLibrary
from einlog.kernels.context import Context, Settings, Silent
from einlog.kernels.frames import listed
from einlog.kernels.views import whole
from einlog.vm.fixpoints import run_fixpoint

BACKEND = SparseBackend()


def term(letter):
    return Literal(int(letter)) if letter.isdigit() else Axis(ord(letter), domain="D", name=letter)


def axes(rank):
    return tuple(Axis(position, domain="D") for position in range(rank))


def table(rows, rank, values=None):
    """The distinct rows, as a tensor. Of repeated rows, the first keeps its value."""
    if not rank:
        return Dense(None, (), None if len(rows) else np.zeros((), bool))
    rows, firsts = np.unique(np.array(rows, np.int64).reshape(-1, rank), axis=0, return_index=True)
    order = np.random.default_rng(0).permutation(len(rows))
    values = None if values is None else np.asarray(values, float)[firsts][order]
    return Exchange.of(tuple(rows[order].T.copy()), values)


def entries(tensor):
    """A tensor as one sorted array: a row for each column of keys, and one for the values if it has any."""
    rank = tensor.exchange().rank
    frame = listed(whole(tensor, axes(rank)), World({}).context())
    columns = [frame.keys[axis] for axis in axes(rank)] or [np.zeros(frame.rows, np.int64)]
    order = np.lexsort(columns[::-1])
    return [column[order] for column in columns + ([] if frame.values is None else [frame.values])]


def assert_same(first, second, note=""):
    assert first.count() == second.count(), note
    for mine, theirs in zip(entries(first), entries(second), strict=True):
        assert np.array_equal(mine, theirs), note


class World:
    """Some tensors, each named by a capital."""

    def __init__(self, tensors, size=None):
        self.registers = {ord(name): tensor for name, tensor in tensors.items()}
        self.types = {
            id: self._type(len(t.statistics().shape), t.statistics().boolean) for id, t in self.registers.items()
        }
        self.domain = Positions("D", size, signed=size is None)
        self.ids = count(1000)
        self.action = ""

    @staticmethod
    def _type(rank, boolean):
        return TensorType(("D",) * rank, boolean)

    def context(self, tuned=None, progress=None, **settings):
        settings = Settings(**{"threads": 2, "backend_options": (("tuned", tuned),), **settings})
        return Context(
            {"D": self.domain}, {}, NumpyLibrary(), settings, types=self.types, progress=progress or Silent()
        )

    def einsum(self, rule, semiring=BOOLEAN, names=ord):
        head, body = rule.split("<-")
        operands, negated, conditions, output, computed = [], [], [], [], []
        for part in body.split():
            if compared := re.fullmatch(r"(\w)([<>=!]+)(\w)", part):
                conditions.append(KeyCall(compared[2], (term(compared[1]), term(compared[3]))))
            else:
                name, *terms = part.lstrip("!")
                (negated if part[0] == "!" else operands).append(Read(names(name), tuple(map(term, terms))))
        for position, key in enumerate(map(term, head.strip()[1:])):
            if isinstance(key, Literal) or key in output:
                computed.append(Computed(Axis(position, domain="D"), key))
                key = computed[-1].axis
            output.append(key)
        result = next(self.ids)
        self.types[result] = self._type(len(output), semiring == BOOLEAN)
        guard = Guard((), tuple(negated), tuple(conditions))
        return Einsum(result, tuple(output), semiring, tuple(operands), guard, tuple(computed), label=head[0])

    def derive(self, rule, tuned, semiring=BOOLEAN, **settings):
        node, context = self.einsum(rule, semiring), self.context(tuned, **settings)
        result = BACKEND.prepare(node)(self.registers, context)
        self.action = context.action
        return result

    def solve(self, rules, tuned, semiring=BOOLEAN, **settings):
        """The relations that some recursive rules define, each starting as the tensor of its name."""
        names = list(dict.fromkeys(rule[0] for rule in rules))
        members = []
        for name in names:
            result, kind = next(self.ids), self.types[ord(name)]
            self.types[result] = kind
            members.append(Member(result, semiring, Read(ord(name), axes(len(kind.domains))), label=name))
        clauses = []
        for rule in rules:
            for delta in range(sum(letter in names for letter in rule[1:])):
                recalls = []

                def recall(name, recalls=recalls, delta=delta):
                    if name not in names:
                        return ord(name)
                    recalls.append(Recall(next(self.ids), names.index(name), len(recalls) == delta))
                    self.types[recalls[-1].tensor] = self.types[ord(name)]
                    return recalls[-1].tensor

                node = self.einsum(rule, semiring, recall)
                clauses.append(Clause(names.index(rule[0]), tuple(recalls), (node,), Read(node.result, node.output)))
        node, context = Fixpoint(tuple(members), tuple(clauses), True), self.context(tuned, **settings)
        results = run_fixpoint(
            node, [_body(c) for c in clauses], {"sparse": BACKEND}, "sparse", self.registers, context
        )
        self.action = context.action
        return dict(zip(names, results, strict=True))


def _body(clause):
    kernel = BACKEND.prepare(clause.nodes[0])

    def run(registers, context):
        recalled = {recall.tensor: context.slots.pop(slot_name(recall.tensor)) for recall in clause.recalls}
        context.slots[slot_name(clause.value.tensor, "value")] = kernel(registers | recalled, context)

    return run
