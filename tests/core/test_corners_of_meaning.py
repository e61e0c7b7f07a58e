"""Programs whose plain reading could surprise: each gives what its author expects, a warning or a refusal."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

import einlog


def rows(source, inputs=None, **options):
    return list(einlog.compile(source).run(inputs, **options).answers[0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("S[1700000000] = 1\nS[t+1] = 2 S[t] + 1 if 1700000000 <= t < 1700000002\nS[-1]?", [(7,)]),
        ("X[0] = 1\nX[1000000000000] = 2\nS[t] = S[t-1] + X[t]\nS?", [(0, 1), (10**12, 2)]),
        ("X = [1, 5, 4, 2]\nY[i] = max(a: X[2*i+a] if a < 2)\nY?", [(0, 5), (1, 4)]),
        ("X = [1, 2, 4]\noutput Y[2, 2]\nY[i, j] = X[i-j] if j <= i\nY?", [(0, 0, 1), (1, 0, 2), (1, 1, 1)]),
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


def test_two_head_variables_that_an_if_relates_need_a_declared_head():
    with pytest.raises(einlog.EinlogError, match="with `output`"):
        rows("X = [1, 2, 4, 8]\nY[i, j] = X[i-j] if j <= i, i < 3\nY?")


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
