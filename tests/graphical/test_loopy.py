"""Loopy belief propagation."""

import numpy as np
import pytest
from graphical.enumeration import assert_marginals, grid, joint_table

from einlog.diagnostics import DataError, EinlogWarning
from einlog.graphical import Network


@pytest.mark.parametrize("damping", [0, 0.5])
@pytest.mark.parametrize("seed", range(4))
def test_it_is_exact_on_a_forest(seed, damping):
    generator = np.random.default_rng(seed)
    factors = [(scope, generator.uniform(0.1, 2, [3] * len(scope))) for scope in ([2, 0, 1], [3, 2], [2, 4], [5], [])]
    factors[0][1][0, 1] = factors[1][1][:, 2] = 0
    network, evidence = Network(dict.fromkeys(range(7), 3), factors), {3: 1, 4: [0.2, 0.0, 0.7]}
    posterior = network.approximate(evidence, damping=damping, tolerance=1e-12)
    assert (posterior.exact, posterior.converged) == (False, True)
    assert_marginals(posterior, joint_table(network, evidence), 1e-9)


def test_it_is_near_but_not_exact_on_a_grid():
    network = grid(3)
    batch = network.approximate([{}, {0: 1}])
    assert_marginals(batch, joint_table(network, {0: 1}), 0.01, row=1)
    assert abs(batch.marginals[4][0][0] - network.infer().marginals[4][0]) > 1e-9


def test_damping_ends_an_oscillation_that_is_otherwise_reported():
    factors = [((a, b), [[1, 9], [9, 1]]) for a in range(4) for b in range(a)] + [(v, [1, 1.1]) for v in range(4)]
    network = Network(dict.fromkeys(range(4), 2), factors)
    with pytest.warns(EinlogWarning, match="did not converge in 200 rounds"):
        posterior = network.approximate(damping=0, max_rounds=200)
    assert (posterior.converged, posterior.rounds) == (False, 200)
    assert network.approximate(damping=0.5, max_rounds=200).converged


def test_a_variable_with_2000_neighbours():
    factors = [((0, v), [[0.1, 0.9], [0.1, 0.9]]) for v in range(1, 2001)] + [(0, [0.3, 0.7])]
    posterior = Network(dict.fromkeys(range(2001), 2), factors).approximate(dict.fromkeys(range(1, 2001), 0))
    assert posterior.marginals[0][0] == pytest.approx(0.3)
    assert posterior.log_evidence == pytest.approx(2000 * np.log(0.1))


@pytest.mark.parametrize("options", [{"damping": 1}, {"max_rounds": 0}, {"tolerance": float("nan")}])
def test_bad_options(options):
    with pytest.raises(DataError, match="cannot be"):
        grid(2).approximate(**options)
