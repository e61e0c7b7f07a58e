"""From a score, which is about the number of a fact's proofs, to its degree of truth.

The degree is sig((x - 1/2) / T), rescaled so that no evidence gives 0 and one proof gives 1. A fact is kept if its
degree is above 1/4. So the score that it needs falls from 1/2 towards 1/4 as T rises, and a deduction loses nothing.
"""

from __future__ import annotations

from math import atanh, tanh

import numpy as np

from einlog.backends.tucker.relations import Reals


def passing_score(temperature: float) -> float:
    # sig(z) = (1 + tanh(z / 2)) / 2, and tanh neither overflows nor cancels at extreme temperatures.
    return 0.5 - temperature * atanh(tanh(0.25 / temperature) / 2) * 2 if temperature else 0.5


def degrees_of(scores: Reals, temperature: float) -> Reals:
    """The degrees of facts that passed."""
    if not temperature:
        return np.ones(len(scores))
    degrees: Reals = (1 + np.tanh((scores - 0.5) / 2 / temperature) / tanh(0.25 / temperature)) / 2
    return np.minimum(degrees, 1.0)
