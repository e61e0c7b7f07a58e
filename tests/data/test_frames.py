import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from data.reading import plain

from einlog.data.frames import read_value
from einlog.diagnostics import DataError

DATA = {"y": [1, 2], "x": ["a", "e\u0301"], "w": [0.5, 2.0]}
FRAME = pd.DataFrame(DATA)


def take(value, head):
    variables = head[1:-1].replace(",", " ").split()
    return read_value(value, name="T", arity=len(variables), boolean=head[0] == "(", variables=variables)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "value",
    [
        FRAME,
        FRAME.set_axis([5, 9]),
        FRAME.astype({"x": pd.CategoricalDtype(["unused", "e\u0301", "a"])}),
        FRAME.set_index(["y", "x"]),
        FRAME.set_index(["x", "y"])["w"],
        pa.table(FRAME.set_axis([5, 9])),
        pa.concat_tables([pa.table(DATA).slice(0, 1), pa.table(DATA).slice(1)]).to_reader(),
        pl.DataFrame(DATA),
        pl.DataFrame(DATA).cast({"x": pl.Categorical}),
        FRAME.to_dict("records"),
        FRAME.to_records(index=False),
        list(FRAME.itertuples(index=False)),
        iter([("a", np.int32(1), 0.5), ("é", 2, 2)]),
        {("a", 1): 0.5, ("é", 2): 2},
    ],
)
def test_every_form_of_a_table(value):
    listing = take(value, "[x, y]")
    assert plain(listing) == [("a", 1, 0.5), ("é", 2, 2.0)]
    assert len(listing.columns[0].keys) == 2


@pytest.mark.parametrize(
    ("value", "head", "expected"),
    [
        (2, "[]", 2.0),
        (True, "()", True),
        ([[0, 1, 5], [1, 0, 6]], "[i, j]", [[0, 1, 5], [1, 0, 6]]),
        ([(0, 1, 5), (1, 0, 6)], "[i, j]", [(0, 1, 5.0), (1, 0, 6.0)]),
        ([[0, 1], [1, 0]], "(i, j)", [(0, 1), (1, 0)]),
        (np.array([[0, 1], [1, 0]]), "(i, j)", [(0, 1), (1, 0)]),
        (torch.tensor([[3, 4]]), "(i, j)", [(3, 4)]),
        (np.eye(2, dtype=bool), "(i, j)", [[True, False], [False, True]]),
        (OnlyDLPack(np.arange(3.0)[::-1]), "[i]", [2, 1, 0]),
        ({"7"}, "(x)", [("7",)]),
        ([], "(x, y)", []),
        (FRAME[:0], "(x, y)", []),
        (pd.Series(["p", "q"]), "(x)", [("p",), ("q",)]),
        (pd.Series({"p": True, "q": False}), "(x)", [("p",)]),
        (pd.Series({"p": 1.5}), "[x]", [("p", 1.5)]),
        (pl.Series([1.5, 2.0]), "[i]", [1.5, 2]),
        (scipy.sparse.coo_array(([1.0, 2.0], ([0, 0], [1, 1])), shape=(3, 3)), "[i, j]", [(0, 1, 3.0)]),
        (scipy.sparse.csr_matrix(([0.0, 2.0], ([0, 1], [1, 1]))), "(i, j)", [(1, 1)]),
        (torch.eye(2).to_sparse(), "[i, j]", [(0, 0, 1.0), (1, 1, 1.0)]),
    ],
)
def test_reads(value, head, expected):
    assert plain(take(value, head)) == expected


def test_arrays_keep_their_identity_precision_and_shape():
    tensor = torch.ones(2, requires_grad=True)
    assert take(tensor, "[i]") is tensor
    assert take(np.ones(2, np.float32), "[i]").dtype == np.float32
    assert take(scipy.sparse.csr_array((3, 4)), "[i, j]").shape == (3, 4)


@pytest.mark.parametrize(
    ("value", "head", "message"),
    [
        (pd.DataFrame({"x": ["a", None]}), "(x)", "row 1: column x is null"),
        (pd.DataFrame({"x": ["a"], "v": [np.nan]}), "[x]", "row 0: column v is null"),
        (pl.DataFrame({"x": [1.0, float("nan")]}), "(x)", "row 1"),
        (pd.DataFrame({"x": ["a", 1]}), "(x)", "mixes strings and numbers"),
        (pd.DataFrame(np.eye(3)), "[i, j]", "to_numpy"),
        (FRAME, "(a, b)", "3 columns"),
        (FRAME[["y", "w"]], "(x, y)", "not in its place"),
        ([(1, 2), (3,)], "(x, y)", "row 1"),
        ([(1, None)], "(x, y)", "row 0"),
        ([2**64], "(x)", "64 bits"),
        ([2**53 + 1, 0.5], "(x)", "no float equals"),
        ([["a", 1.0]], "[x]", "tuples"),
        ([[1], [2, 3]], "[i, j]", "not an array"),
        ({1.0, 2.0}, "[i]", "set"),
        ({"x": [1], "y": [2]}, "(x, y)", "dict of collections"),
        (np.eye(2), "(i, j)", "mask"),
        (np.zeros((2, 5), int), "(i, j)", "transpose"),
        (np.ones(2), "[i, j]", "shape"),
        (np.ones(2, complex), "[i]", "real numbers"),
        ("edges.csv", "(x, y)", "not a tensor"),
        (None, "[i]", "not a tensor"),
    ],
)
def test_refuses(value, head, message):
    with pytest.raises(DataError, match=message):
        take(value, head)


def test_nanoseconds_never_become_integer_keys():
    assert plain(take(np.array(["2020-01-01"], "datetime64[ns]"), "(x)")) == [("2020-01-01",)]
    for durations in (np.array([1], "timedelta64[ns]"), [(np.timedelta64(1, "ns"),)]):
        with pytest.raises(DataError, match="timedelta, which cannot be a key"):
            take(durations, "(x)")
