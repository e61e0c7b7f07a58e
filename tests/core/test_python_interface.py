"""Compiling, supplying inputs and reading results from Python."""

import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import einlog
from einlog import formulas

CLOSURE = "Path(x, y) <- Edge(x, y)\nPath(x, z) <- Path(x, y), Edge(y, z)"
EDGES = {"x": ["a", "b"], "y": ["b", "c"]}
PATHS = [("a", "b"), ("a", "c"), ("b", "c")]


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, lambda table: zip(*table.values(), strict=True)]
)
def test_tables_go_in_and_come_out(make):
    path = einlog.compile(CLOSURE).run({"Edge": make(EDGES)}, outputs=["Path"])["Path"]
    assert (len(path), list(path), path.columns) == (3, PATHS, ("x", "y"))
    assert list(path.to_pandas().itertuples(index=False, name=None)) == PATHS
    assert path.to_polars().rows() == PATHS
    assert pa.table(path).to_pydict() == {"x": ["a", "a", "b"], "y": ["b", "c", "c"]}
    assert path.to_numpy().tolist() == [list(row) for row in PATHS]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arrays_keep_their_precision_and_are_replayed_at_any_shape(dtype):
    program = einlog.compile("Y[n, h] = relu(W[h, d] X[n, d] + 0.5)")
    random = np.random.default_rng(0)
    for rows in (3, 3, 5, 3):
        w, x = random.normal(size=(4, 2)).astype(dtype), random.normal(size=(rows, 2)).astype(dtype)
        y = program.run({"W": w, "X": x})["Y"].to_numpy()
        assert y.dtype == dtype
        np.testing.assert_allclose(y, np.maximum(x @ w.T + 0.5, 0), rtol=1e-5)
    with pytest.raises(einlog.EinlogError, match=r"has 2 and .* has 3|has 3 and .* has 2"):
        program.run({"W": w, "X": np.ones((3, 3), dtype)})


def test_changing_a_result_changes_neither_an_input_nor_the_program():
    program, given = einlog.compile("input X[N]\nW = [1, 2]\nA = W\nB = X"), np.ones(2)
    for _ in range(3):
        result = program.run({"X": given})
        assert (result["A"].to_numpy().tolist(), given.tolist()) == ([1, 2], [1, 1])
        result["A"].to_numpy()[0] = result["B"].to_numpy()[0] = 9


def test_a_sparse_tensor_is_an_array_over_its_domains():
    answer = einlog.compile("domain C = {Red, Blue, Green}\noutput W[C]\nW[Green] = 2").run()["W"]
    assert (answer.to_numpy().tolist(), answer.axes[0].tolist()) == ([0, 0, 2], ["Red", "Blue", "Green"])


def test_a_tensor_that_no_query_needed_is_computed_when_asked_for():
    result = einlog.compile(CLOSURE + "\nN = Path(x, y)\nEdge(x, y)?").run({"Edge": iter([(1, 2), (2, 3)])})
    assert list(result) == ["Edge(x, y)"]
    assert float(result["N"]) == 3
    with pytest.raises(einlog.EinlogError, match="did you mean Path"):
        result["Pth"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.run(), "Edge is neither defined nor supplied"),
        (lambda p: p.run({"Edges": []}), "did you mean Edge"),
        (lambda p: p.run([(1, 2)]), "by name"),
        (lambda p: p.run({"Edge": [(1, 2, 3)]}), "2"),
        (lambda p: p.run({"Edge": [(1, "a")]}), "string"),
        (lambda p: p.run({"Edge": []}, backend="spars"), "did you mean sparse"),
        (lambda p: p.run({"Edge": []}, mode="fast"), "not a mode"),
        (lambda p: p.run({"Edge": []}, thread=2), "did you mean threads"),
        (lambda p: p.run({"Edge": []}, memory="lots"), "amount of memory"),
        (lambda p: p.run({"Edge": []}, dimension=8), "Tucker"),
        (lambda p: p.run({"Edge": []}, checkpoint="c.safetensors"), "learns nothing"),
    ],
)
def test_wrong_calls_are_named(call, message):
    with pytest.raises(einlog.EinlogError, match=message):
        call(einlog.compile(CLOSURE))


def test_files_can_be_forbidden(tmp_path):
    (tmp_path / "e.tsv").write_text("1\t2\n")
    for source in ('E(x, y) = "e.tsv"\nE?', 'E(1, 2)\n"out.csv" = E(x, y)'):
        (tmp_path / "p.tl").write_text(source)
        with pytest.raises(einlog.EinlogError, match="may not touch files"):
            einlog.load(tmp_path / "p.tl", files=False).run()
    assert not (tmp_path / "out.csv").exists()


def test_a_file_is_read_anew_each_run_and_what_is_written_reads_back(tmp_path):
    (tmp_path / "p.tl").write_text('E(x, y) = "e.tsv"\nD[x] = E(x, y)\n"d.csv" = D[x]')
    program = einlog.load(tmp_path / "p.tl")
    for rows, expected in (("a\tb\n", "a,1.0"), ("a\tb\na\tc\n", "a,2.0")):
        (tmp_path / "e.tsv").write_text(rows)
        program.run()
        assert (tmp_path / "d.csv").read_text().split() == ["x,value", expected]


def test_one_program_runs_in_several_threads():
    program, barrier = einlog.compile(CLOSURE + "\nN = Path(x, y)\nN?"), threading.Barrier(6)

    def run(size):
        barrier.wait()
        edges = [(f"k{n}", f"k{n + 1}") for n in range(size)]
        return [float(program.run({"Edge": edges}, mode=mode).answers[0]) for mode in ("compiled", "hybrid") * 2]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, range(20, 26))) == [[n * (n + 1) / 2] * 4 for n in range(20, 26)]


def test_memory_follows_entries():
    source = "Z[n, d] = Edge(n, m) H[m, d]\nS[n, m] = Edge(n, m) exp(H[n, d] H[m, d])\nBig(n, m) <- S[n, m] > 1"
    size = 50_000
    inputs = {"Edge": np.stack([np.arange(size), np.arange(size)[::-1]], 1), "H": np.ones((size, 2))}
    tracemalloc.start()
    result = einlog.compile(source).run(inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(result["Z"]), len(result["Big"])) == (2 * size, size)
    assert peak < size * size / 20


def test_sampling_follows_the_seed_and_the_weights():
    program = einlog.compile(
        "domain N = 2000\nP = [1, 0, 3]\nS(n, c) <- n in N, c = sample(k: P[k])\nCount[c] = S(n, c)"
    )
    first, again, other = (
        dict(program.run(seed=seed, backend=b)["Count"]) for seed, b in ((1, "dense"), (1, "sparse"), (2, "dense"))
    )
    assert first == again != other
    assert first.keys() == {0, 2}
    assert first[2] == pytest.approx(1500, abs=80)


def test_each_connective_can_have_its_own_logic():
    source = "A = [0.5]\nY[i] = score((A[i] and A[i]) or A[i])"
    assert list(einlog.compile(source, logic={"or": "godel"}).run()["Y"]) == [(0, 0.5)]
    assert list(einlog.compile(source, logic={"and": "godel"}).run()["Y"]) == [(0, 0.75)]


def test_a_linear_implication_is_a_subtraction_and_a_relu():
    x, y = formulas.Var("x"), formulas.Var("y")
    formula = formulas.Imply(formulas.Pred("Parent", [x, y]), formulas.Pred("Ancestor", [x, y]))
    program = einlog.compile(formulas.to_statements(formula), logic="linear")
    assert "map relu((%" in str(program.graph)
    result = program.run({"Parent": np.array([[1.0, 0.25]]), "Ancestor": np.array([[0.5, 1.0]])})
    assert result["Result"].to_numpy().tolist() == [[0, 0.75]]


def test_operators_are_called_once_a_key_after_the_joins():
    batches = []

    def size(texts):
        batches.append(sorted(texts))
        return [len(text) for text in texts]

    source = 'Name(1, "ab"), Name(2, "ab"), Name(3, "abcd"), Name(4, "zzzzz"), Keep(1), Keep(2), Keep(3)\n'
    source += "Long(r) <- measure(s) > 2, Name(r, s), Keep(r)\nUp(r, u) <- Name(r, s), u = upper(s), vowel(s)"
    operators = {"measure": einlog.Operator(size), "upper": str.upper, "vowel": lambda text: text[0] == "a"}
    result = einlog.compile(source, operators=operators).run()
    assert (list(result["Long"]), batches) == ([(3,)], [["ab", "abcd"]])
    assert list(result["Up"]) == [(1, "AB"), (2, "AB"), (3, "ABCD")]


def test_string_functions():
    source = 'W("ab12"), W("c")\nR(w, n, k) <- W(w), matches("[a-z]+[0-9]+", w), '
    source += "n = to_integer(substring(w, 2, 9)) + length(w), k = cat(w, to_string(n))"
    assert list(einlog.compile(source).run()["R"]) == [("ab12", 16, "ab1216")]


def test_compiling_leaves_the_collector_as_it_was():
    with pytest.raises(einlog.EinlogError):
        einlog.compile("P(")
    einlog.compile("P(1)").run()
    assert gc.isenabled()
    gc.disable()
    try:
        einlog.compile("P(1)").run()
        assert not gc.isenabled()
    finally:
        gc.enable()
