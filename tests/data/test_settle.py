import numpy as np
import pytest

from einlog.data.columns import Column
from einlog.data.settle import settle
from einlog.diagnostics import DataError, EinlogWarning


def text(*keys):
    return Column(np.array(keys, object), untyped=True)


def typed(*keys):
    return Column(np.array(keys, object if isinstance(keys[0], str) else None))


def settled(*columns, **options):
    return [keys.tolist() for keys in settle([(column, f"side {i}") for i, column in enumerate(columns)], **options)]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([text("7", "-3"), typed(1), text()], [[7, -3], [1], []]),
        ([text("007"), Column(np.array([7]), untyped=True)], [["007"], ["7"]]),
        *(
            ([text("1", odd)], [["1", odd]])
            for odd in ("+7", "NA", "nan", "-0", "1e999", "1e-999", "٣", "9" * 19, "9" * 20)
        ),
        ([text("1", "2.5"), text("1.0", "inf")], [[1.0, 2.5], [1.0, np.inf]]),
        ([text("inf")], [["inf"]]),
        ([text("7"), typed("a")], [["7"], ["a"]]),
        ([typed(-0.0), typed(1)], [[0.0], [1.0]]),
        ([Column(np.array(["2,5"], object), untyped=True, decimal_comma=True)], [[2.5]]),
    ],
)
def test_a_domain_has_one_kind(columns, expected):
    assert repr(settled(*columns)) == repr(expected)


def test_strings_can_be_forced():
    assert settled(text("7"), strings=True) == [["7"]]


@pytest.mark.parametrize("stray", ["n/a", "４"])
def test_a_stray_word_does_not_retype_numbers_in_silence(stray):
    with pytest.warns(EinlogWarning, match=f'"{stray}" in side 1'):
        assert settled(text("1", "2"), text("3", stray)) == [["1", "2"], ["3", stray]]


def test_two_spellings_of_a_number_stay_apart():
    with pytest.warns(EinlogWarning, match="1.10"):
        assert settled(text("1.1"), text("1.10")) == [["1.1"], ["1.10"]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([typed("a"), typed(1)], 'side 0 has the string "a", and side 1 has the number 1'),
        ([typed(1), text("2", "007")], 'side 1 has the string "007"'),
        ([typed(2**53 + 1), typed(0.5)], "no float equals"),
        ([text(str(2**53 + 1), "0.5")], "no float equals"),
        ([typed(np.nan)], "NaN"),
    ],
)
def test_refuses(columns, message):
    with pytest.raises(DataError, match=message):
        settled(*columns)
