"""Results that stay compressed: reading them, and handing them to further nodes."""

import copy

import numpy as np
import pytest
from sparse.building import BACKEND, World, assert_same, axes, entries, table

from einlog.backends.sparse import einsums, storage, tensors
from einlog.backends.sparse.tensors import Compressed
from einlog.data.tensors import Dense, Exchange
from einlog.ir.expressions import Read
from einlog.ir.nodes import Combine
from einlog.ir.semirings import BOOLEAN, MIN_SUM, SUM_PRODUCT


def graph(stride=1, nodes=150, edges=260):
    return np.random.default_rng(nodes).integers(0, nodes, (edges, 2)) * stride


def make(kind, stride, tuned):
    edges = graph(stride)
    world = World({"E": table(edges, 2), "P": table(edges, 2), "W": table(edges, 2, np.arange(len(edges)) % 7)})
    if kind == "rows":
        return world.derive("Rzxw <- Exy Eyz Ezw", tuned)
    if kind == "tiles":
        return world.solve(["Pxz <- Exy Pyz"], tuned)["P"]
    return world.solve(["Wxz <- Wxy Wyz"], tuned, MIN_SUM)["W"]


@pytest.mark.parametrize("stride", [1, -(10**9)])
@pytest.mark.parametrize("kind", ["rows", "tiles", "distances"])
def test_chunks_and_selections_never_unpack_the_whole(kind, stride, monkeypatch):
    expected, tensor = entries(make(kind, stride, False)), make(kind, stride, True)
    monkeypatch.setattr(storage, "CHUNK", 100)
    monkeypatch.setattr(tensors, "CHUNK", 100)
    monkeypatch.setattr(Compressed, "exchange", None)
    chunks = list(tensor.chunks())
    assert len(chunks) > 2
    assert sum(chunk.rows for chunk in chunks) == tensor.count() == tensor.statistics().entries == len(expected[0])
    assert {row for chunk in chunks for row in zip(*entries(chunk), strict=True)} == set(zip(*expected, strict=True))
    for position in range(tensor.rank):
        assert tensor.statistics().shape[position] > expected[position].max()
        for code in (*np.unique(expected[position])[::15].tolist(), 10**15, -1):
            selected = entries(tensor.where(position, code))
            assert all(map(np.array_equal, selected, [column[expected[position] == code] for column in expected]))


@pytest.mark.parametrize("stride", [1, 10**9])
@pytest.mark.parametrize("source", ["Pxz <- Pxy Eyz", "Pxy <- Eax Pab Eby"])
@pytest.mark.parametrize("rule", ["Ryx <- Pxy", "Rx <- Pxx", "Rxz <- Pyx Fyz !Pxz", "Ry <- P0y", "Rxy <- Fxy !Pyx"])
def test_a_result_is_the_input_of_a_later_rule(source, rule, stride):
    def run(tuned):
        world = World({"E": table(graph(stride), 2), "P": table(graph(stride), 2), "F": table(graph(stride, 400), 2)})
        world.registers[ord("P")] = world.solve([source], tuned)["P"]
        union = Combine(0, axes(2), BOOLEAN, (Read(ord("P"), axes(2)[::-1]), Read(ord("F"), axes(2))))
        united = BACKEND.prepare(union)(world.registers, world.context(tuned))
        return world.derive(rule, tuned), world.derive("Ry <- Pxy", tuned, SUM_PRODUCT), united

    for tuned, general in zip(run(True), run(False), strict=True):
        assert_same(tuned, general)


def test_arrays_and_dense_axes_are_read_as_their_entries():
    mask = np.random.default_rng(1).random((20, 30)) < 0.2
    block = Exchange((1,), (np.array([3, 25]),), 2, np.ones((2, 20)), (20,), mask[:, :2].T)
    world = World({"A": Dense(None, (20, 30), mask), "B": block, "C": Dense(np.zeros(9), (9,))})
    tuned = world.derive("Rxz <- Axy Bzy Cz", True)
    assert isinstance(tuned, Compressed)
    assert tuned.count()
    assert_same(tuned, world.derive("Rxz <- Axy Bzy Cz", False))


@pytest.mark.parametrize("rule", ["Pxz <- Pxy Pzy", "Pzx <- Pxy Pyz", "Pxz <- Pxy Pyz x!=z", "Pxz <- Pxy Pwz"])
def test_only_a_matrix_product_is_made_linear(rule):
    world = World({"P": table(graph(nodes=40, edges=45), 2)})
    tuned = world.solve([rule], True)["P"]
    assert "rounds of joins" in world.action
    assert_same(tuned, world.solve([rule], False)["P"])


@pytest.mark.parametrize("semiring", [MIN_SUM, SUM_PRODUCT, BOOLEAN], ids=lambda semiring: semiring.name)
def test_values_are_projected_a_chunk_at_a_time(semiring, monkeypatch):
    def run(tuned):
        world = World({"D": make("distances", 1, tuned), "V": table(np.arange(0, 150, 2), 1, np.arange(75))})
        if tuned:
            monkeypatch.setattr(world.registers[ord("D")], "exchange", None)
        return world.derive("Rx <- Dxy Vy", tuned, semiring)

    for module in (storage, tensors, einsums):
        monkeypatch.setattr(module, "CHUNK", 20)
    assert_same(run(True), run(False))


def test_a_copy_outlives_the_memory_of_the_original():
    world = World({"E": table(graph(), 2)})
    result, expected = world.derive("Rxz <- Exy Eyz", True), world.derive("Rxz <- Exy Eyz", False)
    copied, edges = copy.deepcopy((result, world.registers[ord("E")]))
    assert world.registers[ord("E")].indexes["tries"]
    del world, result
    assert not edges.indexes["tries"]
    assert type(copied) is Exchange
    assert_same(copied, expected)
