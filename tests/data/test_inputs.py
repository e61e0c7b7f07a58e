import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from data.reading import plain, read, save

import einlog
from einlog.diagnostics import DataError, EinlogWarning

COPY = "P(x, y) <- E(x, y)\nP?"


def run(text, **inputs):
    return einlog.compile(text).run(inputs)["P"]


def test_tuples_and_sets_of_booleans_are_facts():
    assert set(run(COPY, E=[(True, False), (False, True), (True, True)])) == {(1, 0), (0, 1), (1, 1)}
    assert len(run("P(x) <- E(x)\nP?", E={False, True})) == 2
    assert len(run("P(x) <- E(x)\nP?", E=[(True,)])) == 1
    assert set(run(COPY, E=[[False, True], [False, False]])) == {(0, 1)}


TIMES = ["2020-01-10", "2020-01-10 00:00:10", "2020-01-10 09:30:00.25"]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        pl.from_pandas,
        lambda frame: frame.to_records(index=False),
        lambda frame: list(frame.to_records(index=False)),
        lambda frame: frame.to_dict("records"),
        lambda frame: list(zip(frame["x"].to_numpy(), frame["y"], strict=True)),
    ],
)
def test_a_time_has_one_spelling(unit, form):
    frame = pd.DataFrame({"x": np.array(TIMES, f"datetime64[{unit}]"), "y": 1})
    assert list(run(COPY, E=form(frame))) == [(time, 1) for time in TIMES]


def test_a_time_with_a_zone_is_given_in_utc():
    time = datetime.datetime(2020, 1, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=1)))
    for value in ([(time, 1)], pd.DataFrame({"x": [time], "y": 1})):
        assert list(run(COPY, E=value)) == [("2020-01-01 00:00:00+00:00", 1)]


def test_columns_are_selected_by_the_variables_of_reads():
    frame = pd.DataFrame({"v": [5.0, 7.0], "x": [0, 0], "y": [1, 2]})
    assert dict(run("P[x] = W[x, y]\nP?", W=frame)) == {0: 12.0}


@pytest.mark.parametrize(
    "text",
    [
        "domain Person\ndomain City\ninput L(Person, City)\nP(a, b) <- L(a, b)\nP?",
        "P(person, city) <- L(person, city)\nP?",
        "P(a, b) <- L(a, b), L(person, _), L(person, city)\nP?",
    ],
)
def test_columns_are_selected_by_domains_or_words(text):
    assert list(run(text, L=pd.DataFrame({"city": ["Oslo"], "person": ["Al"]}))) == [("Al", "Oslo")]


def test_a_read_that_turns_its_letters_round_is_not_undone_in_silence():
    frame = pd.DataFrame({"x": [1], "y": [2]})
    with pytest.warns(EinlogWarning, match="taken by name"):
        run("P(x, y) <- E(y, x)\nP?", E=frame)
    assert list(run("P(x, y) <- E(y, x), not E(x, y)\nP?", E=frame)) == [(2, 1)]
    assert list(run("P(j, k) <- E(j, k)\nP?", E=frame.set_axis(["i", "j"], axis=1))) == [(1, 2)]


@pytest.mark.parametrize("text", ["i,j\nAb,Cd", "i,j\na,b", "p,q\nab,cd", "p,q\nAb,1", "boss,clerk\nAb,Cd"])
def test_a_written_header_is_not_a_fact(tmp_path, text):
    with pytest.warns(EinlogWarning, match="read as a header"):
        assert len(plain(read(save(tmp_path, "n.csv", text), "(x, y)"))) == 1


def test_keys_that_are_letters_are_facts_or_refused(tmp_path):
    assert len(plain(read(save(tmp_path, "n.csv", "a,b\nc,d"), "(x, y)"))) == 2
    with pytest.raises(DataError, match="header or data"):
        read(save(tmp_path, "n.csv", "p,q\na,b"), "(x, y)")


def test_a_frame_has_rows_and_not_lines():
    with pytest.raises(DataError, match="on row 0 of the input E"):
        run("domain N = 2\ninput E(N, N)\n" + COPY, E=pd.DataFrame({"x": [5], "y": [1]}))
