"""Learning tables."""

import numpy as np
import pandas
import pytest
from graphical.enumeration import grid, joint_table, marginal

from einlog.diagnostics import DataError, EinlogWarning
from einlog.graphical import Network

VARIABLES, PARENTS = {"c": 2, "a": 2, "b": 3}, {"b": ["a"], "c": ["b", "a"]}
BLANK = Network.bayesian(VARIABLES, PARENTS)
TRUTH = Network.bayesian(
    VARIABLES,
    PARENTS,
    {"a": [0.3, 0.7], "b": [[0.2, 0.3, 0.5], [0.6, 0.2, 0.2]], "c": np.random.default_rng(0).dirichlet([4, 4], (3, 2))},
)


def with_gaps(network, count):
    frame = pandas.DataFrame(network.sample(count))
    return frame.mask(np.random.default_rng(1).random(frame.shape) < 0.3)


@pytest.mark.parametrize("method", ["em", "gradient"])
@pytest.mark.parametrize("prior", [0, 2])
def test_complete_data_gives_relative_counts(prior, method):
    frame = pandas.DataFrame(TRUTH.sample(500))
    counts = pandas.crosstab(frame.a, frame.b).to_numpy() + prior
    fit = BLANK.fit(frame, method=method, prior=prior)
    np.testing.assert_allclose(fit.network.factors[2][1], counts / counts.sum(axis=1, keepdims=True), atol=1e-4)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(fit.network.log_evidence(frame).sum())


def test_em_and_gradient_reach_one_optimum_despite_gaps():
    frame = with_gaps(TRUTH, 5000)
    em, gradient = (BLANK.fit(frame, method=method, tolerance=1e-9) for method in ("em", "gradient"))
    assert em.log_likelihood == pytest.approx(em.network.log_evidence(frame).sum())
    assert em.log_likelihood == pytest.approx(gradient.log_likelihood, abs=1e-3)
    assert em.log_likelihood > TRUTH.log_evidence(frame).sum()
    np.testing.assert_allclose(joint_table(em.network), joint_table(TRUTH), atol=0.02)


def test_a_round_of_em_is_the_enumerated_one():
    rows = [{"a": 0}, {"b": 2, "c": 1}, {"a": 1, "b": 0, "c": 0}, {"c": 0}, {"c": 0}]
    counts = sum(marginal(joint_table(TRUTH, row), 2, 1, 0) for row in rows)
    for network in (TRUTH, Network.bayesian(VARIABLES, PARENTS, {s[-1]: t for s, t in TRUTH.factors}, memory=2000)):
        with pytest.warns(EinlogWarning, match="without converging"):
            fit = network.fit(rows, max_rounds=1)
        np.testing.assert_allclose(fit.network.factors[0][1], counts / counts.sum(axis=2, keepdims=True))


def test_a_hidden_variable_leaves_its_symmetric_start():
    variables, parents = dict.fromkeys("hxyz", 2), dict.fromkeys("xyz", ("h",))
    truth = Network.bayesian(variables, parents, {"h": [0.5, 0.5]} | {v: [[0.9, 0.1], [0.1, 0.9]] for v in "xyz"})
    frame = pandas.DataFrame(truth.sample(1000)).drop(columns="h")
    assert Network.bayesian(variables, parents).fit(frame).log_likelihood >= truth.log_evidence(frame).sum()


def test_a_zero_can_be_learned_and_an_unseen_row_is_kept():
    network = Network.bayesian({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [1, 0], "b": [[1, 0], [0.25, 0.75]]})
    assert network.fit([{"a": 0, "b": 1}, {"a": 0}]).network.factors[1][1] == pytest.approx(
        np.array([[0, 1], [0.25, 0.75]]), abs=1e-3
    )


def test_a_factor_graph_comes_to_match_the_marginals_of_its_data():
    frame = pandas.DataFrame(grid(2, seed=1).sample(400))
    fit = grid(2).fit(frame)
    for (a, b), _ in fit.network.factors:
        expected = pandas.crosstab(frame[a], frame[b], normalize=True).to_numpy()
        np.testing.assert_allclose(marginal(joint_table(fit.network), a, b), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("network", "data", "options", "message"),
    [
        (BLANK, [], {}, "no rows"),
        (BLANK, {"a": 0}, {}, "lists of one length"),
        (BLANK, [{"a": 0}], {"prior": -1}, "prior cannot be -1"),
        (grid(2), [{0: 0}], {"method": "em"}, "cannot fit"),
    ],
)
def test_bad_requests(network, data, options, message):
    with pytest.raises(DataError, match=message):
        network.fit(data, **options)


def test_samples_are_data_as_they_come():
    columns = TRUTH.sample(50)
    assert BLANK.fit(columns).log_likelihood == BLANK.fit(pandas.DataFrame(columns)).log_likelihood
    with pytest.raises(DataError, match="lists of one length"):
        BLANK.fit({"a": [0, 1], "b": [2]})
