"""Gradients face finite differences, and those that `einlog grad` writes face autograd."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import einlog
from einlog.cli.grad import grad

START = [[0.3, -0.7, 0.55], [0.95, 0.23, -0.41], [-0.62, 0.85, 0.15]]
PRELUDE = f"""
Start = {START}
M = [[0.4, -0.2, 0.9], [-0.8, 0.6, 0.35], [0.25, 0.7, -0.5]]
V = [0.5, -1, 2]
Image = {np.sin(np.arange(25.0)).round(2).reshape(5, 5).tolist()}
Edge(0, 1), Edge(0, 2), Edge(1, 2), Edge(2, 0)
S[0, 1] = 0.5
S[1, 2] = 0.25
S[0, 2] = 3
S[2, 0] = 1.5
"""
CASES = dict(
    case.split("\n", 1)
    for case in re.split(r"^== ", Path(__file__).with_name("gradient_cases.txt").read_text(), flags=re.M)[1:]
)


@cache
def autograd(name, backend="auto"):
    weights = torch.tensor(START, dtype=torch.float64, requires_grad=True)
    result = einlog.compile(PRELUDE + CASES[name]).run({"W": weights}, outputs=["Loss"], backend=backend)
    loss = result["Loss"].to_torch()
    return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()


@pytest.mark.parametrize("name", CASES)
def test_autograd_matches_finite_differences_of_the_numpy_run(name):
    program = einlog.compile(PRELUDE + CASES[name])

    def loss(weights):
        return float(program.run({"W": weights}, outputs=["Loss"])["Loss"].to_numpy())

    start, step = np.array(START), 1e-4
    directions = np.random.default_rng(0).normal(size=(2, 3, 3))
    slopes = [(loss(start + step * d) - loss(start - step * d)) / (2 * step) for d in directions]
    assert np.abs(slopes).min() > 1e-3
    for backend in ("auto", "dense", "sparse"):
        value, gradient = autograd(name, backend)
        assert value == pytest.approx(loss(start), abs=1e-8)
        assert (directions * gradient).sum((1, 2)) == pytest.approx(slopes, rel=1e-4, abs=1e-5)


def written(tmp_path, source, *arguments):
    (tmp_path / "model.tl").write_text(source)
    return CliRunner().invoke(grad, [str(tmp_path / "model.tl"), *arguments], catch_exceptions=False)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("recursive")])
def test_a_written_gradient_runs_and_matches_autograd(name, tmp_path):
    text = written(tmp_path, PRELUDE + CASES[name], "--of", "Loss", "--wrt", "W").stdout
    gradient = einlog.compile(text).run({"W": np.array(START)}, outputs=["GradW"])["GradW"].to_numpy()
    np.testing.assert_allclose(gradient, autograd(name)[1], atol=1e-9)


def test_a_written_gradient_reads_like_the_textbook(tmp_path):
    source = "domain D = 2\nparam W[D]\nLoss = (W[j] X[e, j] - Y[e])^2\nminimize Loss\nLoss?"
    text = written(tmp_path, source).stdout
    assert text.endswith("GradW[j] = sum(e: 2 (sum(j: W[j] X[e, j]) - Y[e]) X[e, j])\nGradW?\n")
    assert "minimize" not in text
    assert "Loss?" not in text


def test_the_gradient_by_a_constant_scalar(tmp_path):
    text = written(tmp_path, "B = 3\nV = [1, 2]\nLoss = sum(i: (B V[i])^2) + B", "--of", "Loss", "--wrt", "B").stdout
    assert einlog.compile(text).run(outputs=["GradB"])["GradB"].to_numpy() == 31


@pytest.mark.parametrize(
    ("source", "of", "message"),
    [
        ("Y[i] = W[i]^2", "Y", "Y is not a scalar"),
        ("Loss = W[i]^2", "Los", "did you mean Loss"),
        ("Loss = sum(i: step(W[i]))", "Loss", "does not depend on W"),
        ("X = W[0] + 0.5 X\nLoss = X^2", "Loss", "X is recursive"),
        ("W(A)\nLoss = W(i)", "Loss", "W is a relation"),
    ],
)
def test_a_gradient_that_cannot_be_written(tmp_path, source, of, message):
    with pytest.raises(einlog.EinlogError, match=message):
        written(tmp_path, source, "--of", of, "--wrt", "W")


def test_a_fixpoint_that_repels_has_no_gradient():
    weight = torch.zeros((), dtype=torch.float64, requires_grad=True)
    solution = einlog.compile("X = W + 2 X").run({"W": weight}, outputs=["X"])["X"].to_torch()
    with pytest.raises(einlog.EinlogError, match="no finite gradient"):
        solution.backward()
