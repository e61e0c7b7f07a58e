"""The comparison notices each kind of wrong answer, and the generators keep their promises."""

import pytest
from reference import FAMILIES, evaluate, program_from
from reference.agreement import difference, well_conditioned

(TABLE,) = evaluate("T[A] = 0\nT[B] = 2\nT?")


@pytest.mark.parametrize(
    "rows",
    [
        [("B", 2.0)],
        [("A", 0.0), ("B", 2.0), ("C", 0.0)],
        [("A", 0.0), ("B", 2.00001)],
        [("A", 0.0), ("B", float("nan"))],
        [("B", 2.0), ("A", 0.0)],
        [("A", 0.0), ("B", 2.0), ("B", 2.0)],
    ],
)
def test_a_wrong_answer_is_noticed(rows):
    assert difference(TABLE, rows)


def test_rounding_is_forgiven():
    assert difference(TABLE, [("A", 1e-15), ("B", 2 + 1e-12)]) is None


def test_a_tie_that_rounding_decides_is_set_aside():
    assert well_conditioned("X = [1]\nY[i] = step(X[i] / 4 * 4 - 1)\nY?")
    assert not well_conditioned("X = [1]\nY[i] = step(exp(log(3 X[i])) - 3)\nY?")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_stands_for_one_program(family):
    assert program_from(family, 1) == program_from(family, 1) != program_from(family, 2)
