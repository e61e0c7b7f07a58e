"""Faults and limits: each gets a place, a cause and a fix."""

import sys

import numpy as np
import pytest

import einlog


def failure(source, inputs=None, **options):
    with pytest.raises(einlog.EinlogError) as raised:
        einlog.compile(source).run(inputs, **options)
    return str(raised.value)


def test_independent_faults_come_together_with_carets():
    message = failure("Edge(A, B)\nP(x) <- Edge(x)\nQ(y) <- not Edge(y, y)\nZ = sigmod(W[0])")
    assert [line.split(": error")[0] for line in message.splitlines() if ": error" in line] == [
        "<program>:2:9",
        "<program>:3:18",
        "<program>:4:5",
    ]
    assert "    P(x) <- Edge(x)\n            ^" in message
    assert "did you mean sigmoid" in message
    assert message.count("fix:") == 3


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("N(0)\nN(x+1) <- N(x)\nN?", "N still changes after 50 rounds"),
        ("X[0] = 1\nX[t+1] = X[t] + 1\nX?", "X still has entries after 50 steps"),
        ("X = 1 - X\nX?", "go round in a cycle"),
        ("N(0)\nN(x+1) <- N(x), x < 3\nY[x] = exp(N(x))\nY?", "no fixed domain"),
        ("X = [1, 2]\nY[i] = X[i % 2]\nY?", "without end"),
        ("X = [1, 2]\nY[i-1] = X[i]\nY?", "-1 is outside"),
        ("X = [1, 2]\nX[2]?", "2 is outside"),
        ("E(1, 2)\nE(Ada, x)?", "holds numbers"),
        ("Y[i] = 1\nY?", "nothing gives i a domain"),
        ("P(1, 0)\nQ(z) <- P(x, y), z = x / y\nQ?", "division by zero"),
    ],
)
def test_what_cannot_be_answered_is_refused(source, words):
    assert words in failure(source, max_rounds=50)


@pytest.mark.parametrize("equation", ["X[i] X[j] X[k]", "exp(X[i] + X[j] + X[k])"])
def test_a_dense_result_past_the_budget_is_refused_before_it_is_allocated(equation):
    message = failure(f"Y[i, j, k] = {equation}\nY?", {"X": np.ones(100_000)}, memory="1GB")
    assert "<program>:1:1" in message
    assert "in Y" in message
    assert "8 PB" in message or "80 GB" in message


def test_a_comparison_that_holds_for_want_of_input_warns():
    program = einlog.compile("Item(A), Item(B)\nCheap(x) <- Item(x), Price[x] < 5\nCheap?")
    with pytest.warns(einlog.EinlogWarning, match="Price has no entry"):
        assert list(program.run({"Price": {"A": 9.0}}).answers[0]) == [("B",)]


def calls_to_run(source):
    count = 0

    def profile(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        assert len(einlog.compile(source).run(backend="sparse", backend_options=(("tuned", False),)).answers[0]) > 0
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    ("write", "size"),
    [
        (lambda n: "\n".join(f"E({k}, {k + 1})" for k in range(n)) + "\nE?", 500),
        (
            lambda n: "R0(1, 2)\n" + "\n".join(f"R{k + 1}(x, y) <- R{k}(y, x), x != y" for k in range(n)) + f"\nR{n}?",
            40,
        ),
    ],
    ids=["facts", "rules"],
)
def test_work_is_linear_in_the_size_of_the_program(write, size):
    calls_to_run(write(2))
    assert calls_to_run(write(6 * size)) < 6.5 * calls_to_run(write(size))


def test_long_sums_and_long_chains_do_not_overflow_the_stack():
    assert float(einlog.compile("X = [1]\nY = " + " - ".join(["X[0]"] * 1500)).run()["Y"]) == -1498
    chain = "\n".join(f"A{k + 1} = A{k} + 1" for k in range(1200))
    assert float(einlog.compile(f"A0 = 0\n{chain}\nA1200?").run().answers[0]) == 1200
