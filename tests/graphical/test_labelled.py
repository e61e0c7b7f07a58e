"""Tables whose cells are labelled with states."""

import pandas
import pytest

from einlog.diagnostics import DataError
from einlog.graphical import Network

VARIABLES = {"A": ["x", "y"], "B": [3, 2, 1]}
CELLS = {("y", 1): 6, ("y", 2): 5, ("y", 3): 4, ("x", 1): 3, ("x", 2): 2, ("x", 3): 1}
SERIES = pandas.Series(CELLS).rename_axis(["A", "B"])


@pytest.mark.parametrize(
    "table",
    [
        CELLS,
        {"y": {1: 6, 2: 5, 3: 4}, "x": {"3": 1, "2": 2, "1": 3}},
        pandas.Series(CELLS),
        SERIES.swaplevel(),
        SERIES.unstack("A"),
        pandas.DataFrame([[6, 5, 4], [3, 2, 1]], index=["y", "x"], columns=[1, 2, 3]),
        pandas.DataFrame([[4, 5, 6], [1, 2, 3]], index=["y", "x"]),
        pandas.DataFrame([[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_cells_go_to_their_states(table):
    assert Network(VARIABLES, [(["A", "B"], table)]).factors[0][1].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (SERIES.iloc[1:], r"no cell for \(y, 1\)"),
        (CELLS | {("X", 1): 1}, "two cells"),
        (CELLS | {("z", 1): 1}, "A has no state 'z'"),
        (CELLS | {("x", 1): [1, 2]}, "not an array of real numbers"),
        ({"x": [1, 2, 3], "y": [4, 5, 6]}, "a state of each variable"),
        (SERIES["x"], "levels of labels"),
    ],
)
def test_labels_that_do_not_fit_are_refused(table, words):
    with pytest.raises(DataError, match=words):
        Network(VARIABLES, [(["A", "B"], table)])


def test_numbers_that_could_be_positions_or_states_are_refused():
    with pytest.raises(DataError, match="positions or the states of A"):
        Network({"A": [1, 0]}, [(["A"], pandas.Series([0.9, 0.1]))])
