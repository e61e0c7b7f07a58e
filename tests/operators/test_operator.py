import sys

import numpy as np
import pytest

from einlog.diagnostics import EinlogError, RunError
from einlog.operators import Operator, resolve_operators

WORDS = np.array(["abc", "de", "f"], dtype=object)


def bare(function):
    return resolve_operators({"f": function}, [])["f"]


def test_a_batch_is_one_call():
    batches = []
    lengths = Operator(lambda texts: batches.append(list(texts)) or [len(text) for text in texts])
    result = lengths.call("f", [WORDS])
    assert (result.tolist(), result.dtype, batches) == ([3, 2, 1], np.float64, [["abc", "de", "f"]])


@pytest.mark.parametrize(
    ("returns", "function", "expected", "dtype"),
    [
        ("key", str.upper, ["ABC", "DE", "F"], object),
        ("key", lambda text: text[::-1], ["cba", "ed", "f"], object),
        ("key", lambda text: 2**62 + len(text), [2**62 + 3, 2**62 + 2, 2**62 + 1], np.int64),
        ("key", lambda text: len(text) / 2, [1.5, 1, 0.5], np.float64),
        ("truth", lambda text: "d" in text, [False, True, False], bool),
        ("value", lambda text: "d" in text, [0, 1, 0], np.float64),
        ("vector", lambda text: [len(text), 0.5], [[3, 0.5], [2, 0.5], [1, 0.5]], np.float64),
        ("vector", lambda text: np.full(1, len(text), np.float32), [[3], [2], [1]], np.float32),
    ],
)
def test_functions_of_single_values(returns, function, expected, dtype):
    result = Operator(function, returns, batched=False).call("f", [WORDS])
    assert (result.tolist(), result.dtype) == (expected, dtype)


def test_a_bare_function_takes_single_values():
    assert bare(lambda text, n: len(text) > n).call("f", [WORDS, np.array([2, 2, 2])]).tolist() == [1, 0, 0]


@pytest.mark.parametrize("words", [WORDS, WORDS[2:]])
@pytest.mark.parametrize("function", [lambda batch: [len(t) for t in batch], lambda batch: np.ones(len(batch))])
def test_a_bare_function_of_batches_is_refused(function, words):
    with pytest.raises(RunError, match="if it takes a batch"):
        bare(function).call("f", [words])


@pytest.mark.parametrize(
    ("returns", "function", "message"),
    [
        ("value", len, "returned 3, not a list"),
        ("key", lambda text: text[0], "returned 'abc', not a list"),
        ("key", lambda text: text[::-1], "a slice of its batch"),
        ("key", lambda text: text[:3], "a slice of its batch"),
        ("value", lambda _: [1, 2], "2 rows for 3 calls"),
        ("value", lambda _: [], "0 rows for 3 calls"),
        ("value", lambda _: ["1", "2", "3"], "'1' for a call, not a number"),
        ("value", lambda _: [1, None, 3], "None for a call"),
        ("value", lambda _: np.ones(3, complex), "not a number"),
        ("value", lambda _: np.ones((3, 2)), r"shape \(2,\)"),
        ("value", lambda _: np.ma.array([1, 2, 3], mask=[0, 1, 0]), "masked"),
        ("vector", lambda _: np.ones(3), "not a vector"),
        ("vector", lambda _: [[1], [1, 2], [3]], "not a vector"),
        ("vector", lambda _: [np.ones(1), np.ones(2), np.ones(1)], "different lengths"),
        ("truth", lambda _: [0.2, 0.9, 0.1], "not True or False"),
        ("key", lambda _: [1, "a", 2], "strings mixed with numbers"),
        ("key", lambda _: [True, False, True], "not a string or a number"),
        ("key", lambda _: [1, 2**63, 2], "64 bits"),
        ("key", lambda _: np.array([1, 2**63, 2], np.uint64), "64 bits"),
        ("key", lambda _: [1, np.nan, 2], "NaN"),
    ],
)
def test_a_wrong_result_is_refused(returns, function, message):
    with pytest.raises(RunError, match=message) as caught:
        Operator(function, returns).call("f", [WORDS])
    assert "f(['abc', 'de', 'f'])" in str(caught.value)


def test_an_exception_names_the_operator_and_its_arguments():
    with pytest.raises(RunError, match=r"ratio\('de', 0\) raised ZeroDivisionError") as caught:
        bare(lambda text, n: len(text) / n).call("ratio", [WORDS, np.array([1, 0, 1])])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_function_cannot_change_the_callers_rows():
    keys = np.array([3, 1, 2])
    Operator(lambda batch: batch.sort() or batch).call("f", [keys])
    assert keys.tolist() == [3, 1, 2]


def test_an_empty_batch_calls_nothing_and_no_arguments_are_one_call():
    assert Operator(lambda _: 1 / 0).call("f", [WORDS[:0]]).shape == (0,)
    assert Operator(lambda: 7).call("f", []).tolist() == [7]


def test_gradients_cross_modules_and_functions_of_single_rows():
    torch = pytest.importorskip("torch")
    net, rows = torch.nn.Linear(2, 3), torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    assert bare(net).returns == "vector"
    bare(net).call("net", [rows.detach()]).sum().backward()
    assert net.weight.grad.tolist() == [[4, 6]] * 3
    bare(lambda row: row @ row).call("f", [rows]).sum().backward()
    assert rows.grad.tolist() == [[2, 4], [6, 8]]


def test_a_module_takes_numpy_blocks_in_its_own_precision():
    torch = pytest.importorskip("torch")
    net = torch.nn.Linear(2, 1)
    result = Operator(net).call("net", [np.array([[1.0, 2.0]])])
    assert torch.equal(result, net(torch.tensor([[1.0, 2.0]]))[:, 0])
    assert bare(torch.nn.Embedding(5, 4)).call("embed", [np.array([0, 4])]).shape == (2, 4)


def test_names_resolve_to_the_host_then_built_in_operators():
    found = resolve_operators({}, ["edit_distance", "Edge"])
    pair = [np.array([word], dtype=object) for word in ("kitten", "sitting")]
    assert list(found) == ["edit_distance"]
    assert found["edit_distance"].call("edit_distance", pair).tolist() == [3]
    assert resolve_operators({"edit_distance": max}, ["edit_distance"])["edit_distance"].function is max
    with pytest.raises(EinlogError, match="the operator f is 3"):
        resolve_operators({"f": 3}, [])


def test_only_the_entry_points_that_are_named_load(tmp_path, monkeypatch):
    (tmp_path / "shout_plugin.py").write_text("def volume(text):\n    return text.count('!')\n")
    (info := tmp_path / "shout-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shout\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[einlog.operators]\nvolume = shout_plugin:volume\nbroken = absent:f\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert resolve_operators({}, ["other"]) == {}
    assert "shout_plugin" not in sys.modules
    assert resolve_operators({}, ["volume"])["volume"].function("a!!") == 2
    with pytest.raises(EinlogError, match=r"broken \(absent:f\) does not load"):
        resolve_operators({}, ["broken"])
