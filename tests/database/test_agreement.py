"""The database backend and the hybrid mode give the conformance cases' answers, and the reference evaluator's."""

import json
import math
import warnings
from pathlib import Path

import pytest
from hypothesis import given
from reference import FAMILIES, agreement_settings, assert_agrees, programs

import einlog

CASES = sorted((Path(__file__).parents[1] / "conformance" / "cases").glob("*.tl"))
OPTIONS = {
    "database": {"backend": "database"},
    "hybrid": {"mode": "hybrid"},
    "database-hybrid": {"backend": "database", "mode": "hybrid"},
    "static": {"router": "static"},
}


@pytest.mark.parametrize("options", ["database", "hybrid", "static"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_a_conformance_case(case, options):
    def run():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [list(answer) for answer in einlog.load(case).run(**OPTIONS[options]).answers]

    expected = json.loads(case.with_suffix(".json").read_text(encoding="utf-8"))
    if "error" in expected:
        with pytest.raises(einlog.EinlogError) as raised:
            run()
        assert all(word.lower() in str(raised.value).lower() for word in expected["error"])
        return
    for answer, rows in zip(expected["answers"], run(), strict=True):
        if answer["kind"] == "facts":
            assert rows == sorted(map(tuple, answer["rows"]))
            continue
        want, got = ({tuple(row[:-1]): float(row[-1]) for row in table} for table in (answer["rows"], rows))
        assert answer["kind"] == "values" or want.keys() == got.keys()
        for key in want.keys() | got.keys():
            assert math.isclose(want.get(key, 0.0), got.get(key, 0.0), rel_tol=1e-7, abs_tol=1e-9), key


@pytest.mark.parametrize("family", FAMILIES)
def test_random_programs(family):
    @agreement_settings(6)
    @given(programs(family))
    def check(source):
        for options in OPTIONS.values():
            assert_agrees(source, **options)

    check()
