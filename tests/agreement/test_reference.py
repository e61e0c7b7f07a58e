"""The reference evaluator gives the answers of the conformance cases, which were computed independently."""

import json
import re
from pathlib import Path

import pytest
from reference import InvalidProgram, NotCovered, evaluate

CASES = sorted((Path(__file__).parents[1] / "conformance" / "cases").glob("*.tl"))


def reads_a_file(case):
    return re.search(r'"[^"]+\.(csv|tsv|txt)"', case.read_text(encoding="utf-8")) is not None


@pytest.mark.parametrize("case", [case for case in CASES if not reads_a_file(case)], ids=lambda case: case.stem)
def test_conformance_case(case):
    source = case.read_text(encoding="utf-8")
    expected = json.loads(case.with_suffix(".json").read_text(encoding="utf-8"))
    if "error" in expected:
        with pytest.raises(InvalidProgram):
            evaluate(source)
        return
    for want, answer in zip(expected["answers"], evaluate(source), strict=True):
        if want["kind"] == "facts":
            assert set(answer.rows) == set(map(tuple, want["rows"]))
            continue
        wanted, got = {tuple(row[:-1]): row[-1] for row in want["rows"]}, answer.entries
        if want["kind"] == "values":
            zeros = dict.fromkeys(wanted.keys() | got.keys(), 0.0)
            wanted, got = zeros | wanted, zeros | got
        assert got == pytest.approx(wanted, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("case", [case for case in CASES if reads_a_file(case)], ids=lambda case: case.stem)
def test_files_are_not_covered(case):
    with pytest.raises(NotCovered):
        evaluate(case.read_text(encoding="utf-8"))
