"""Faults and limits: each gets a place, a cause and a fix."""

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


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda program: program.run()["Y"][1], "to_numpy"),
        (lambda program: program.run()[["Y"]], "is a string"),
        (lambda program: program.run(outputs=3), "as strings"),
        (lambda program: program.run(queries=[3]), "as strings"),
        (lambda program: program.run(backend=["dense"]), "by name"),
        (lambda program: program.run(progress=True), "update"),
        (lambda program: program.run(outputs="Huge")["Huge"].axes, "8 TB"),
        (lambda program: einlog.compile("X = 1", logic=3), "not a logic"),
        (lambda program: einlog.compile("X = 1", operators=[len]), "by name"),
        (lambda program: einlog.load(3), "path"),
    ],
)
def test_a_misuse_of_the_interface_is_an_einlog_error(misuse, words):
    with pytest.raises(einlog.EinlogError, match=words):
        misuse(einlog.compile("Y = [1, 2]\nY?\ndomain D = 10^12\nHuge[i] = 1 if i in D, Seen(i)\nSeen(3)"))


def test_a_cycle_that_improves_is_refused_unless_it_is_capped():
    inputs = {"Add": [("i", "i", 1), ("j", "i", -5)]}
    source = 'High["i"] = 0\nHigh[v] max= {} if Add(v, w, c)\nHigh["j"]?'
    assert "error: High has no fixpoint" in failure(source.format("High[w] + c"), inputs)
    assert float(einlog.compile(source.format("min(High[w] + c, 100)")).run(inputs).answers[0]) == 95
