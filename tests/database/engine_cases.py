"""What must hold on every SQL engine, on nodes built by hand. A test module imports these and gives them `bench`."""

import itertools
import math
import operator

import numpy as np
import pytest

from einlog.backends.base import Declined
from einlog.data.dictionaries import Listed, Positions
from einlog.data.tensors import Exchange
from einlog.diagnostics import RunError
from einlog.ir import semirings
from einlog.ir.axes import Axis
from einlog.ir.expressions import Guard, KeyCall, Literal, Read
from einlog.ir.graph import TensorType
from einlog.ir.nodes import Computed, Einsum, Member
from einlog.kernels.arrays import NumpyLibrary
from einlog.kernels.context import Context, Settings

LOW, HIGH = -(2**63), 2**63 - 1
AWKWARD = ["'; DROP TABLE t0; --", '"', "\\", "SELECT", "", "${env:HOME}", "a\0b", "é", "\uffff", "😀", "z "]
a, b, c = (Axis(number, domain="Integer") for number in range(3))
s, t = (Axis(number, domain="Word") for number in (3, 4))
small = Axis(5, domain="Three")


class Bench:
    """Registers and a context, to run single nodes on a backend."""

    def __init__(self, backend, **options):
        self.backend, self.registers = backend, {}
        domains = {
            "Integer": Positions("Integer", None, signed=True),
            "Three": Positions("Three", 3),
            "Word": Listed("Word", np.array(AWKWARD, object), ordered=False),
        }
        settings = Settings(backend_options=tuple(options.items()))
        self.context = Context(domains, {}, NumpyLibrary(), settings, types={})

    def read(self, terms, rows, values=None):
        number = len(self.registers)
        codes = tuple(np.array(column, np.int64) for column in zip(*rows, strict=True))
        self.registers[number] = Exchange.of(codes, None if values is None else np.array(values, float))
        self.context.types[number] = TensorType(tuple(term.domain for term in terms), values is None)
        return Read(number, terms)

    def tensor(self, output, operands, semiring=semirings.BOOLEAN, computed=(), **guard):
        node = Einsum(99, output, semiring, operands, Guard(**guard), computed)
        return self.backend.prepare(node)(self.registers, self.context)

    def einsum(self, *arguments, **options):
        return entries(self.tensor(*arguments, **options))


def entries(tensor):
    form = tensor.exchange()
    keys = list(zip(*(column.tolist() for column in form.codes), strict=True)) or [()] * form.rows
    assert len(set(keys)) == len(keys) == tensor.count()
    return set(keys) if form.values is None else dict(zip(keys, form.values.tolist(), strict=True))


def call(function, *arguments):
    return KeyCall(
        function, tuple(Literal(each) if isinstance(each, int | float | str) else each for each in arguments)
    )


def test_integer_arithmetic_is_pythons_right_up_to_overflow(bench):
    functions = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
    edges = [LOW, LOW + 1, -7, -2, -1, 0, 1, 2, 7, 2**32, HIGH]
    for name, function in functions.items():
        pairs = [(x, y) for x, y in itertools.product(edges, edges) if y or name in "+-*"]
        expected = {(x, y, function(x, y)) for x, y in pairs if LOW <= function(x, y) <= HIGH}
        read = bench.read((a, b), [row[:2] for row in expected])
        assert bench.einsum((a, b, c), (read,), computed=(Computed(c, call(name, a, b)),)) == expected


@pytest.mark.parametrize(
    ("function", "row", "cause"),
    [("*", (2**32, 2**31), "overflow"), ("//", (LOW, -1), "overflow"), ("%", (1, 0), "zero")],
)
def test_a_fault_is_an_error_only_where_all_else_admits(bench, function, row, cause):
    pairs, computed = bench.read((a, b), [row, (6, 3)]), (Computed(c, call(function, a, b)),)
    with pytest.raises(RunError, match=cause):
        bench.einsum((a,), (pairs,), computed=computed)
    assert bench.einsum((a,), (pairs,), computed=computed, negated=(bench.read((a,), [row[:1]]),)) == {(6,)}


def test_a_comparison_protects_a_division(bench):
    pairs, large = bench.read((a, b), [(1, 0), (7, 2), (1, 2)]), call(">", call("/", a, b), 3)
    assert bench.einsum((a, b), (pairs,), conditions=(large, call("!=", b, 0))) == {(7, 2)}
    assert bench.einsum((a, b), (pairs,), conditions=(call("or", large, call("==", b, 0)),)) == {(1, 0), (7, 2)}
    with pytest.raises(RunError, match="division by zero"):
        bench.einsum((a, b), (pairs,), conditions=(large,))


def test_a_computed_key_must_be_in_its_domain(bench):
    numbers, computed = bench.read((a,), [(0,), (2,)]), (Computed(small, call("+", a, 1)),)
    assert bench.einsum((small,), (numbers,), computed=computed, conditions=(call("<", small, 3),)) == {(1,)}
    with pytest.raises(RunError, match="3 is outside Three"):
        bench.einsum((small,), (numbers,), computed=computed)


def test_what_sql_would_round_is_declined(bench):
    with pytest.raises(Declined):
        bench.einsum((a,), (bench.read((a,), [(2**53 + 1,)]),), conditions=(call(">", a, 2.0**53),))


def test_strings_stay_data_and_sort_as_in_python(bench):
    words = bench.read((s,), [(code,) for code in range(len(AWKWARD))])
    conditions = (call("<", s, t), call(">=", s, AWKWARD[0]))
    found = bench.einsum((s, t), (words, Read(words.tensor, (t,))), conditions=conditions)
    assert {(AWKWARD[x], AWKWARD[y]) for x, y in found} == {
        (x, y) for x in AWKWARD for y in AWKWARD if AWKWARD[0] <= x < y
    }
    assert "DROP" not in bench.context.action


@pytest.mark.parametrize("name", sorted(set(semirings.SEMIRINGS) - {"boolean", "counting"}))
def test_each_semiring_treats_infinities_and_nan_as_arrays_do(bench, name):
    semiring = semirings.SEMIRINGS[name]
    groups = list(itertools.product([0.0, -1.5, 800.0, math.inf, -math.inf, math.nan], repeat=2))
    left = bench.read((a, b), itertools.product(range(len(groups)), range(2)), np.ravel(groups))
    found = bench.einsum((a,), (left, bench.read((b,), [(0,), (1,), (2,)], [2.0, -3.0, 5.0])), semiring)
    add = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply, "logsumexp": np.logaddexp}
    with np.errstate(all="ignore"):
        products = (np.multiply if semiring.multiply == "*" else np.add)(groups, [2.0, -3.0])
        expected = add[semiring.add].reduce(products, 1)
    np.testing.assert_allclose([found[(group,)] for group in range(len(groups))], expected)


def test_a_projection_of_nothing_has_no_entry(bench):
    left, right = bench.read((a,), [(1,)], [2.0]), bench.read((a,), [(2,)], [3.0])
    assert bench.einsum((), (left, right), semirings.SUM_PRODUCT) == {}
    assert bench.einsum((), (left, right)) == set()
    assert bench.einsum((), (left,), negated=(right,)) == {()}


def test_an_accumulator_returns_what_improves_and_keeps_old_totals(bench):
    def absorb(*parts):
        reads = [bench.read((a,), [(key,) for key in part], list(part.values())) for part in parts]
        return entries(accumulator.absorb([bench.registers[read.tensor] for read in reads]))

    accumulator = bench.backend.accumulator(Member(9, semirings.MIN_SUM, Read(8, (a,))), bench.context)
    assert absorb({-1: 5.0, 2: 5.0}) == {(-1,): 5.0, (2,): 5.0}
    before = accumulator.total()
    assert absorb({-1: 5.0, 2: 4.0}, {2: 3.0, 7: 9.0}) == {(2,): 3.0, (7,): 9.0}
    assert absorb({7: 9.0}) == {}
    assert entries(accumulator.total()) == {(-1,): 5.0, (2,): 3.0, (7,): 9.0}
    assert entries(before) == {(-1,): 5.0, (2,): 5.0}
    assert accumulator.total().statistics().shape == (9,)
