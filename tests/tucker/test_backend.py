import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import einlog
from einlog.backends.tucker import TuckerBackend
from einlog.backends.tucker.threshold import degrees_of, passing_score
from einlog.ir.nodes import Einsum
from einlog.ir.statistics import Statistics
from einlog.ir.traverse import inputs_of
from einlog.kernels.context import Settings

CASES = Path(__file__).parents[1] / "conformance" / "cases"
TWO_HOPS = "input P(Node, Node)\nG(x, z) <- P(x, y), P(y, z)\nG?"
RULES = """
input P(Node, Node)
input T(Node, Kind, Node)
input M(Node)
Reach(x, y) <- P(x, y)
Reach(x, z) <- Reach(x, y), Reach(y, z)
Sibling(x, z) <- P(y, x), P(y, z), x != z
Either(x, y) <- P(x, y) or P(y, x)
Triangle(x, z) <- P(x, y), P(y, z), P(x, z)
Back(x) <- P(x, y), P(y, x)
Loop(x) <- P(x, x)
Star(x) <- P(x, y), P(y, _), M(y)
Far(x, w) <- P(x, y), P(y, z), P(z, w), not P(x, w)
Typed(x, z) <- T(x, 0, y), T(y, 1, z)
Wide(x, r, z) <- T(x, r, y), P(y, z)
Any() <- P(x, y), M(y)
Absent(x) <- T(x, 77, y), M(y)
"""
HEADS = ["Reach", "Sibling", "Either", "Triangle", "Back", "Loop", "Star", "Far", "Typed", "Wide", "Any", "Absent"]


def tree(nodes):
    children = np.arange(1, nodes)
    return np.stack([np.random.default_rng(0).integers(np.maximum(0, children - 20), children), children], 1)


def graph(seed):
    generator = np.random.default_rng(seed)
    return {
        "P": generator.integers(0, 12, (22, 2)),
        "T": generator.integers(0, (12, 2, 12), (20, 3)),
        "M": generator.integers(0, 12, (4, 1)),
    }


def boolean_cases():
    for path in sorted(CASES.glob("*.tl")):
        answers = json.loads(path.with_suffix(".json").read_text(encoding="utf-8")).get("answers", [])
        if any(answer["kind"] == "facts" for answer in answers):
            yield pytest.param(path, answers, id=path.stem)


@pytest.mark.filterwarnings("ignore::einlog.EinlogWarning")
@pytest.mark.parametrize(("path", "expected"), list(boolean_cases()))
def test_orthonormal_factors_are_exact_on_the_conformance_cases(path, expected):
    result = einlog.load(path).run(backend="tucker", factors="orthonormal")
    for answer, wanted in zip(result.answers, expected, strict=True):
        if wanted["kind"] == "facts":
            assert set(answer) == set(map(tuple, wanted["rows"]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("temperature", [0, 0.3])
def test_every_shape_of_rule_is_exact_with_orthonormal_factors(seed, temperature):
    program, data = einlog.compile(RULES), graph(seed)
    exact = program.run(data, outputs=HEADS)
    found = program.run(data, outputs=HEADS, backend="tucker", temperature=temperature)
    assert {name: set(found[name]) for name in HEADS} == {name: set(exact[name]) for name in HEADS}
    assert {"Reach", "Either", "Typed", "Wide"} <= {e.relation for e in found.approximation.estimates}
    assert found.approximation.wrong == 0
    assert exact.approximation is None


@pytest.mark.parametrize("factors", ["random", "hosvd", "hooi"])
def test_every_shape_of_rule_runs_with_few_dimensions(factors):
    result = einlog.compile(RULES).run(graph(0), outputs=HEADS, backend="tucker", factors=factors, dimension=5)
    assert 0 < result.approximation.wrong < np.inf


def test_scores_are_those_of_the_papers_equations():
    edges, vectors = tree(30), np.random.default_rng(1).normal(size=(30, 12)) / 12**0.5
    core = vectors[edges[:, 0]].T @ vectors[edges[:, 1]]
    wanted = set(map(tuple, np.argwhere(vectors @ core @ core @ vectors.T > 0.5).tolist()))
    result = einlog.compile(TWO_HOPS).run({"P": edges}, backend="tucker", factors={"Node": vectors})
    assert set(result["G"]) == wanted


def test_a_constant_is_contracted_with_a_rank_three_core():
    generator, triples = np.random.default_rng(2), np.unique(graph(1)["T"], axis=0)
    nodes, kinds = generator.normal(size=(12, 5)) / 2, generator.normal(size=(2, 2))
    core = np.einsum("fi,fj,fk->ijk", nodes[triples[:, 0]], kinds[triples[:, 1]], nodes[triples[:, 2]])
    wanted = np.argwhere(np.einsum("ijk,xi,j,yk->xy", core, nodes, kinds[1], nodes) > 0.5)
    program = einlog.compile("domain Node = 12\ninput T(Node, Kind, Node)\nR(x, y) <- T(x, 1, y)\nR?")
    result = program.run({"T": triples}, backend="tucker", factors={"Node": nodes, "Kind": kinds})
    assert result["R"].to_numpy().tolist() == wanted.tolist()


@pytest.mark.parametrize("dimension", [96, 160])
@pytest.mark.parametrize(
    "body", ["P(x, y), P(y, z)", "P(z, x)", "P(x, z) or Q(x, z)", "T(x, 0, y), T(y, 1, z)"], ids=range(4)
)
def test_predicted_errors_are_close_to_those_made(body, dimension):
    edges = tree(400)
    data = {"P": edges, "Q": edges[:, ::-1], "T": np.stack([edges[:, 0], edges[:, 1] % 2, edges[:, 1]], 1)}
    program = einlog.compile(f"input P(N, N)\ninput Q(N, N)\ninput T(N, K, N)\nG(x, z) <- {body}\nG?")
    result = program.run(data, backend="tucker", factors="random", dimension=dimension)
    wrong = len(set(result["G"]) ^ set(program.run(data)["G"]))
    assert wrong > 10
    assert 0.5 < result.approximation.wrong / wrong < 2


@pytest.mark.parametrize("factors", ["hosvd", "hooi"])
@pytest.mark.parametrize("people", [8, 300])
def test_a_decomposition_fills_a_gap_by_analogy(factors, people):
    likes = [(f"p{p}", f"t{t}") for p in range(2 * people) for t in range(12) if p % 2 == t % 2]
    program = einlog.compile("input Likes(Person, Thing)\nLiked(t, p) <- Likes(p, t)\nLiked?")
    result = program.run({"Likes": likes[1:]}, backend="tucker", factors=factors, dimension=2)
    assert set(result["Liked"]) == {(thing, person) for person, thing in likes}


SIMILAR = {"Ann": [1, 0, 0], "Bea": [0.4, 0.84**0.5, 0], "Cy": [0, 0, 1]}
BORROWING = """domain Person = {Ann, Bea, Cy}
input Knows(Person, Person)
Known(y, x) <- Knows(x, y)
Met(x) <- Knows(x, _)
"""


def borrowed(temperature):
    options = {"backend": "tucker", "factors": {"Person": SIMILAR}, "temperature": temperature}
    result = einlog.compile(BORROWING).run({"Knows": [("Ann", "Cy")]}, outputs=["Known", "Met"], **options)
    return ("Cy", "Bea") in set(result["Known"]), ("Bea",) in set(result["Met"])


def test_similar_keys_borrow_facts_only_where_it_is_warm():
    assert borrowed(0) == (False, False)
    assert borrowed(0.2) == (True, True)
    assert borrowed({"Met": 0.2}) == (False, True)
    assert borrowed({3: 0.2}) == (True, False)
    with pytest.warns(einlog.EinlogWarning, match="'Mett' had no effect"):
        borrowed({"Mett": 0.2})


@pytest.mark.parametrize("temperature", [1e-300, 0.05, 0.5, 1e300])
def test_the_threshold(temperature):
    assert degrees_of(np.array([0, 0.5, 1, 9]), temperature) == pytest.approx([0, 0.5, 1, 1])
    assert 0.25 - 1e-9 < passing_score(temperature) <= 0.5
    if temperature > 1e-9:
        assert degrees_of(np.array([passing_score(temperature)]), temperature) == pytest.approx(0.25)


def test_the_seed_decides_the_noise():
    program = einlog.compile(TWO_HOPS)
    runs = [set(program.run({"P": tree(60)}, backend="tucker", dimension=30, seed=s)["G"]) for s in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_a_core_too_large_runs_exactly_and_says_so():
    program, lines = einlog.compile(TWO_HOPS), []
    with pytest.warns(einlog.EinlogWarning, match="ran exactly.* TB"):
        result = program.run({"P": tree(50)}, backend="tucker", factors="random", dimension=10**6, trace=lines.append)
    assert set(result["G"]) == set(program.run({"P": tree(50)})["G"])
    assert result.approximation is None
    assert "moved to sparse, since its cores" in "\n".join(lines)


def test_what_has_no_embedding_runs_exactly_and_the_trace_says_so():
    source = "E(0, 1), E(1, 2)\nD(0, 0)\nD(y, n+1) <- D(x, n), E(x, y)\nCount[x] = E(x, y)\nD?\nCount?"
    lines = []
    result = einlog.compile(source).run(backend="tucker", trace=lines.append)
    assert list(result["D"]) == [(0, 0), (1, 1), (2, 2)]
    assert any("rules compute the keys" in line for line in lines)
    assert not any("Count on tucker" in line for line in lines)


@pytest.mark.parametrize("tolerance", [0.5, 0.01])
def test_a_tolerance_chooses_the_dimension(tolerance):
    data = {"P": tree(600)[::12]}
    program = einlog.compile("domain Node = 600\n" + TWO_HOPS.replace("P(x, y), P(y, z)", "P(z, x)"))
    result = program.run(data, backend="tucker", tolerance=tolerance)
    (estimate,) = result.approximation.estimates
    assert "random" in estimate.factors
    assert len(set(result["G"]) ^ set(program.run(data)["G"])) <= 2 * tolerance * len(data["P"])


def test_a_temperature_reaches_a_rule_that_is_chained_backwards():
    source = "P(A, B), P(B, C), P(C, D)\nR(x, y) <- P(x, y)\nR(x, z) <- R(x, y), P(y, z)\nR(A, x)?"
    result = einlog.compile(source).run(backend="tucker", temperature={"R": 0.1})
    assert {(estimate.relation, estimate.temperature) for estimate in result.approximation.estimates} == {("R", 0.1)}


def test_the_router_is_offered_a_price_only_within_a_tolerance():
    (node,) = [node for node in einlog.compile(TWO_HOPS).graph.nodes if isinstance(node, Einsum) and node.label == "G"]
    known = dict.fromkeys((*inputs_of(node), node.result), Statistics((5000, 5000), 5000, (0, 1), True, "sparse"))

    def cost(**options):
        return TuckerBackend().cost(node, known, Settings(memory=10**10, backend_options=tuple(options.items())))

    assert cost(tolerance=0.9) < cost(tolerance=1e-12) < np.inf
    assert cost() == cost(tolerance=0.1, dimension=64) == np.inf


def test_a_tolerance_alone_leaves_cheap_work_exact():
    assert einlog.compile(TWO_HOPS).run({"P": tree(500)}, tolerance=0.5).approximation is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dimension": 0}, "whole number"),
        ({"dimension": 2.5}, "whole number"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"temperature": {"G": "hot"}}, "temperature"),
        ({"tolerance": 2}, "between 0 and 1"),
        ({"tolerance": 0.1, "factors": "hosvd"}, "predicted error"),
        ({"factors": "hosdv"}, "hosvd"),
        ({"factors": np.eye(5)}, "domain: matrix"),
        ({"factors": {"Nod": np.eye(5)}}, "Node"),
        ({"factors": {"Node": np.eye(4)}}, "shape"),
        ({"factors": {"Node": np.full((5, 2), np.nan)}}, "not finite"),
        ({"factors": {"Node": {0: [1.0]}}}, "lack 4 of its keys"),
        ({"factors": {"Node": {key: [1.0] * key for key in range(5)}}}, "one length"),
        ({"factors": {"Node": "file.npy"}}, "not real numbers"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(einlog.EinlogError, match=words):
        einlog.compile(TWO_HOPS).run({"P": tree(5)}, backend="tucker", **options)


def test_the_command_line(tmp_path):
    from einlog.cli.run import run

    (tmp_path / "p.tl").write_text("P(A, B), P(B, C)\nG(x, z) <- P(x, y), P(y, z)\nG(x, z)?")
    options = [
        "--backend",
        "tucker",
        "--factors",
        "random",
        "--dimension",
        "256",
        "--temperature",
        "0.1",
        "--format",
        "json",
    ]
    outcome = CliRunner().invoke(run, [str(tmp_path / "p.tl"), *options])
    assert json.loads(outcome.stdout)["rows"] == [["A", "C"]]
    assert CliRunner().invoke(run, [str(tmp_path / "p.tl"), "--dimension", "0"]).exit_code == 2
