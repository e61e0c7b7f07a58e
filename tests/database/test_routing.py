"""The two routers, and backends from other packages."""

import numpy as np
import pytest

import einlog
from einlog.backends.registry import Backends
from einlog.ir.axes import Axis
from einlog.ir.expressions import Read
from einlog.ir.nodes import Einsum
from einlog.ir.semirings import BOOLEAN, SUM_PRODUCT
from einlog.ir.statistics import Statistics
from einlog.kernels.context import Settings
from einlog.plan.route import Router

MOCK = """
from einlog.backends.base import Backend
from einlog.ir.nodes import Einsum
from einlog.kernels import general

class Mock(Backend):
    name = "mock"

    def supports(self, node, statistics, settings):
        return isinstance(node, Einsum)

    def cost(self, node, statistics, settings):
        return 0.0

    def prepare(self, node):
        def kernel(registers, context):
            result = general.prepare(node)(registers, context)
            context.action = "mocked"
            return result

        return kernel
"""
TWO_STEPS = "Edge(A, B), Edge(B, C)\nTwo(x, z) <- Edge(x, y), Edge(y, z)\nTwo(x, z)?"


def route_square(size, entries, *, semiring=SUM_PRODUCT, home="sparse", memory=10**10, **options):
    """Where the product of a keyed matrix with itself goes."""
    i, j, k = map(Axis, range(3))
    node = Einsum(1, (i, k), semiring, (Read(0, (i, j)), Read(0, (j, k))))
    counts = (entries, min(size**2, entries**2 / size))
    statistics = {id: Statistics((size, size), n, (0, 1), semiring == BOOLEAN, home) for id, n in enumerate(counts)}
    return Router(Backends(), Settings(memory=memory), **options).route(node, statistics)[0]


def test_the_cost_router_follows_density():
    assert route_square(2000, 4000) == "sparse"
    assert route_square(2000, 10**6) == "dense"


def test_the_cost_router_keeps_to_the_budget():
    assert route_square(2000, 10**6, memory=10**7) != "dense"
    assert route_square(10**7, 10**7, semiring=BOOLEAN, home="database", memory=10**8) == "database"


def test_the_static_router_divides_relations_at_95_percent_empty():
    assert route_square(100, 499, semiring=BOOLEAN, policy="static") == "database"
    assert route_square(100, 500, semiring=BOOLEAN, policy="static") == "dense"
    assert route_square(100, 499, policy="static") == "dense"


def test_the_static_router_shows_a_database_a_hybrid_and_a_dense_step():
    random, steps = np.random.default_rng(0), []
    tokens, table, weights = random.integers(0, 50, 30), random.normal(size=(50, 4)), random.normal(size=(3, 4))
    program = einlog.compile("X(p, t)\nEmb[p, d] = X(p, t) Emb[t, d]\nY[p, c] = softmax(W[c, d] Emb[p, d])\nY?")
    inputs = {"X": list(enumerate(tokens.tolist())), "Emb": table, "W": weights}
    [answer] = program.run(inputs, router="static", trace=steps.append).answers
    scores = np.exp(table[tokens] @ weights.T)
    np.testing.assert_allclose(answer.to_numpy(), scores / scores.sum(1, keepdims=True))
    assert "X on database" in steps[0]
    assert "Emb on database" in steps[1]
    assert "hybrid" in steps[1]
    assert all("Y on dense" in step for step in steps[2:])


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(entry):
        (tmp_path / "mock_backend.py").write_text(MOCK)
        (folder := tmp_path / "mock_backend-1.0.dist-info").mkdir()
        (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: mock-backend\nVersion: 1.0\n")
        (folder / "entry_points.txt").write_text(f"[einlog.backends]\n{entry}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_an_entry_point_adds_a_backend(install):
    install("mock = mock_backend:Mock")
    steps = []
    assert list(einlog.compile(TWO_STEPS).run(backend="mock", trace=steps.append).answers[0]) == [("A", "C")]
    assert any("on mock" in step and "mocked" in step for step in steps)


def test_an_added_backend_competes_for_large_work_with_no_gradient(install):
    install("mock = mock_backend:Mock")
    assert route_square(10**6, 10**7) == "mock"
    assert route_square(10**6, 10**7, differentiable=True) == "sparse"
    assert route_square(2000, 4000) == "sparse"


@pytest.mark.parametrize("entry", ["other = mock_backend:Absent", "other = mock_backend:Mock"])
def test_a_broken_entry_point_is_an_error_that_names_its_package(install, entry):
    install(entry)
    with pytest.raises(einlog.EinlogError, match="uninstall mock-backend"):
        einlog.compile(TWO_STEPS).run(backend="other")
