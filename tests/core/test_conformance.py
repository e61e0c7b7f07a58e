"""The conformance cases, through the command line's own printing, in every mode and on both in-memory backends."""

import io
import json
import math
import warnings
from pathlib import Path

import pytest

import einlog
from einlog.cli.output import print_answers

CASES = sorted((Path(__file__).parents[1] / "conformance" / "cases").glob("*.tl"))
SETTINGS = [{}, {"mode": "interpreted"}, {"mode": "hybrid"}, {"backend": "dense"}, {"backend": "sparse"}]


def assert_rows(expected, rows):
    if expected["kind"] == "facts":
        assert sorted(rows) == sorted(expected["rows"])
        return
    want, got = ({tuple(row[:-1]): float(row[-1]) for row in table} for table in (expected["rows"], rows))
    assert len(got) == len(rows)
    assert expected["kind"] == "values" or want.keys() == got.keys()
    for key in want.keys() | got.keys():
        assert math.isclose(want.get(key, 0), got.get(key, 0), rel_tol=1e-7, abs_tol=1e-9), key


def assert_says(words, message, case):
    for word in words:
        assert word.lower() in message.replace(str(case), "").lower()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(case):
    expected = json.loads(case.with_suffix(".json").read_text(encoding="utf-8"))
    for options in SETTINGS:
        if "error" in expected:
            with pytest.raises(einlog.EinlogError) as raised:
                einlog.load(case).run(**options)
            assert_says(expected["error"], str(raised.value), case)
            assert raised.value.span.line == expected.get("line", raised.value.span.line)
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = einlog.load(case).run(**options)
        assert_says(expected.get("warning", []), " ".join(str(warning.message) for warning in caught), case)
        printed = io.StringIO()
        print_answers(result.answers, "json", False, printed)
        for want, line in zip(expected["answers"], printed.getvalue().splitlines(), strict=True):
            assert_rows(want, json.loads(line)["rows"])
