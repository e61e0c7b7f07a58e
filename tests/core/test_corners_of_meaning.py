"""Programs whose plain reading could surprise: each gives what its author expects, a warning or a refusal."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

import einlog


def rows(source, inputs=None, **options):
    return list(einlog.compile(source).run(inputs, **options).answers[0])


KNAPSACK = """
    V = [6, 10]
    W = [1, 2]
    Wt(0, 1), Wt(1, 2)
    domain C = 4
    K[2, w]?
    K[0, w] = 0 if w in C
    K[i+1, w] max= K[i, w] if i < 2
    K[i+1, w] max= K[i, w-x] + V[i] if """


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("S[1700000000] = 1\nS[t+1] = 2 S[t] + 1 if 1700000000 <= t < 1700000002\nS[-1]?", [(7,)]),
        ("X[0] = 1\nX[1000000000000] = 2\nS[t] = S[t-1] + X[t]\nS?", [(0, 1), (10**12, 2)]),
        ("X = [1, 5, 4, 2]\nY[i] = max(a: X[2*i+a] if a < 2)\nY?", [(0, 5), (1, 4)]),
        ("X = [1, 2, 4]\noutput Y[2, 2]\nY[i, j] = X[i-j] if j <= i\nY?", [(0, 0, 1), (1, 0, 2), (1, 1, 1)]),
        ("X = [1, 2, 4]\nY[i, j] = X[i-j] if j <= i, i < 2\nY?", [(0, 0, 1), (1, 0, 2), (1, 1, 1)]),
        ("A = [1, 2, 3]\nB = [1, 1]\nC[n] = A[k] B[n-k] if k <= n\nC?", [(0, 1), (1, 3), (2, 5), (3, 3)]),
        (KNAPSACK + "Wt(i, x)", [(0, 0), (1, 6), (2, 10), (3, 16)]),
        (KNAPSACK + "x = W[i]", [(0, 0), (1, 6), (2, 10), (3, 16)]),
        ("X = [1, 2, 4, 8]\noutput Y[4]\nY[i] = X[i+d] if d <= 1\nY?", [(0, 3), (1, 6), (2, 12), (3, 8)]),
        (
            "B = [0, 0]\nQ = [0, 0]\nA[p, q.] = softmax(Q[p] Q[q] + B[p-q]) if q <= p\nA?",
            [(0, 0, 1), (1, 0, 0.5), (1, 1, 0.5)],
        ),
        ("B = [5, 7]\nE(3, 2), E(2, 2), E(9, 2)\nY[p, q] = B[abs(p-q)] + 1 if E(p, q)\nY?", [(2, 2, 6), (3, 2, 8)]),
        (
            "X = [1, 2, 4]\nSh(A, 1), Sh(B, 2)\nY[k, i] = X[i+s] if Sh(k, s)\nY?",
            [("A", 0, 2), ("A", 1, 4), ("B", 0, 4)],
        ),
        ("X = [1, 2]\nU[i, j] = X[i] X[j] X[i+j]\nU?", [(0, 0, 1), (0, 1, 4), (1, 0, 4)]),
        ("X[1] = 2\nX[2] = 3\nS[1] = X[1]\nS[t] = S[t-1] + X[t]\nS?", [(1, 2), (2, 5)]),
        ("A[0] = 1\nB[t] = 2 A[t]\nA[t+1] = B[t] if t < 2\nB[-1]?", [(4,)]),
        ("R(0), R(1)\nQ() <- R(-1)\nQ?", []),
        ("P(1, 0), P(6, 3), Ok(3)\nQ(w) <- P(x, y), z = x / y, w = z + 1, w > 0, Ok(y)\nQ?", [(3,)]),
    ],
)
def test_answers(source, expected):
    assert rows(source) == expected


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("S[3] = 100\nS[t+1] = S[t] + 5 if t < 5\nS?", "first given at step 3"),
        ("R(9007199254740993)\nM(m) <- m = max(x: x if R(x))\nM?", "float64 rounds it"),
        ("X[0] = 1\nX[1] = 2\nX[-1]?", "not a count from the end"),
        ("X = [1, 2]\nn = 1\nZ = X[n]\nZ?", "not the scalar"),
    ],
)
def test_warnings(source, words):
    with pytest.warns(einlog.EinlogWarning, match=words):
        rows(source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("X = [1, 2, 4]\nY[i] = X[i+d] if -1 <= d <= 1\nY?", "counts from 0"),
        ('R(A)\n"o.csv" = R(x)\n"./o.csv" = R(x)', "written twice"),
        ('X[5] = 1\n"k.npy" = X[k]', "lose this tensor's keys"),
    ],
)
def test_refusals(source, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(einlog.EinlogError, match=words):
        rows(source)


def test_what_is_written_reads_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    einlog.compile('X[3] = 1\nS = 2.5\n"v.csv" = X[value]\n"s.npy" = S').run()
    assert rows('X[value] = table("v.csv")\nS = "s.npy"\nY[k] = S X[k]\nY?') == [(3, 2.5)]


def test_an_input_that_alone_fills_a_domain_is_needed():
    with pytest.raises(einlog.EinlogError, match="R is neither defined nor supplied"):
        rows("domain P\ninput R(P)\nN = size(P)\nN?")


def test_a_markov_chain_draws_at_each_step_and_once_only():
    source = "P = [[0.5, 0.5], [0.5, 0.5]]\nS(0, 0)\nS(t+1, k) <- S(t, j), t < 40, k = sample(i: P[j, i])\nS?"
    chain = rows(source)
    assert [step for step, _ in chain] == list(range(41))
    assert len({(a, b) for (_, a), (_, b) in pairwise(chain)}) == 4
    assert list(einlog.compile(source, optimise=False).run().answers[0]) == chain


def test_virtual_steps_hold_nothing_for_each_step():
    program = einlog.compile("H[*t+1] = tanh(H[*t] + X[t])\nH[-1]?")
    peaks = []
    for steps in (500, 500, 5000):
        inputs = {"X": np.ones(steps)}
        tracemalloc.start()
        program.run(inputs, mode="interpreted")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4 * 4500


def test_a_count_is_the_same_key_as_its_integer_in_string_functions():
    source = """
        Node("a"), Node("b"), Edge("a", "b")
        Label(cat(x, to_string(n), to_string(n * 0.5), substring("xyz", 0, n))) <- Node(x), n = sum(y: Edge(x, y))
    """
    assert list(einlog.compile(source).run()["Label"]) == [("a10.5x",), ("b00",)]
