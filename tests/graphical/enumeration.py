"""Random small models, and their answers by writing out the whole joint table."""

from pathlib import Path

import numpy as np

from einlog.graphical import Network
from einlog.graphical.network import _network

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "networks"


def random_network(seed, most=7):
    """Zeros, unsorted scopes, constants, lone variables and variables with one state all occur."""
    generator = np.random.default_rng(seed)
    sizes = generator.choice([1, 2, 2, 3, 3, 4], generator.integers(1, most + 1))
    variables, zeros = {f"v{v}": int(size) for v, size in enumerate(sizes)}, generator.choice([0, 0.15, 0.4])

    def table(scope):
        shape = [sizes[v] for v in scope]
        return np.asarray(generator.uniform(0.1, 3, shape) * (generator.random(shape) >= zeros))

    if seed % 2:
        scopes = [generator.permutation(len(sizes))[: generator.integers(0, 4)] for _ in range(generator.integers(11))]
        return Network(variables, [([f"v{v}" for v in scope], table(scope)) for scope in scopes])
    order, parents, tables = generator.permutation(len(sizes)), {}, {}
    for position, v in enumerate(order):
        own = generator.permutation(order[:position])[: generator.integers(0, 4)]
        weights = table([*own, v])
        weights[..., 0] += weights.sum(axis=-1) == 0
        parents[f"v{v}"], tables[f"v{v}"] = [f"v{u}" for u in own], weights / weights.sum(axis=-1, keepdims=True)
    return Network.bayesian(variables, parents, tables)


def random_evidence(network, seed, soft=True):
    generator, evidence = np.random.default_rng([seed, 1]), {}
    for name, states in network.variables.items():
        kind = generator.random()
        if kind < 0.2:
            evidence[name] = states[generator.integers(len(states))]
        elif kind < 0.35 and soft:
            evidence[name] = list(generator.uniform(0, 2, len(states)) * (generator.random(len(states)) > 0.2))
    return evidence


def planned(network, modes=None, memory=None):
    """The same network, with modes forced on or off."""
    return _network(network._model, memory, modes)


def joint_table(network, evidence=None):
    variables = network.variables
    axes = {name: axis for axis, name in enumerate(variables)}
    operands = [np.ones([len(states) for states in variables.values()]), list(axes.values())]
    for scope, table in network.factors:
        operands += [table, [axes[name] for name in scope]]
    for name, value in (evidence or {}).items():
        weights = value if isinstance(value, list) else [float(state == value) for state in variables[name]]
        operands += [np.array(weights), [axes[name]]]
    return np.einsum(*operands, list(axes.values()))


def marginal(table, *axes):
    return np.einsum(table, list(range(table.ndim)), list(axes)) / table.sum()


def assert_marginals(posterior, table, tolerance=1e-11, row=()):
    np.testing.assert_allclose(np.asarray(posterior.log_evidence)[row], np.log(table.sum()), atol=tolerance)
    assert len(posterior.marginals) == table.ndim
    for axis, states in enumerate(posterior.marginals.values()):
        found = [np.asarray(p)[row] for p in states.values()]
        np.testing.assert_allclose(found, marginal(table, axis), atol=tolerance)


def grid(side, seed=0, states=2):
    generator = np.random.default_rng(seed)
    edges = [(v, v + 1) for v in range(side * side) if (v + 1) % side] + [
        (v, v + side) for v in range(side * side - side)
    ]
    return Network(
        dict.fromkeys(range(side * side), states),
        [(edge, generator.uniform(0.5, 2, (states, states))) for edge in edges],
    )
