"""Whole programs on the tuned path."""

import pytest
from reference.agreement import disagreement
from reference.generators import program_from

import einlog

TUNED = {"backend": "sparse", "backend_options": (("tuned", True),)}


def run(source, inputs=None, **options):
    """The first answer's rows, and the trace."""
    steps = []
    result = einlog.compile(source).run(inputs or {}, trace=steps.append, **{**TUNED, **options})
    return list(result.answers[0]), "\n".join(steps)


@pytest.mark.parametrize("optimise", [True, False])
@pytest.mark.parametrize("family", ["datalog", "fixpoints"])
def test_random_programs_agree_with_the_reference(family, optimise):
    for seed in range(12):
        source = program_from(family, seed)
        assert disagreement(source, optimise=optimise, **TUNED) is None, source


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("N(n + 1) <- N(n), n < 100000", range(100_001)),
        ("N(m) <- N(n), m = n - 3, m > -900", range(-897, 1, 3)),
        ("N(2 * n + 1) <- N(n), n < 1000", [2**power - 1 for power in range(11)]),
    ],
)
def test_computed_keys_stay_in_the_kernel(rule, expected):
    rows, trace = run(f"N(0)\n{rule}\nN(n)?")
    assert rows == [(n,) for n in expected]
    assert "rounds of joins" in trace


def test_keys_beyond_any_table_are_left_to_the_machine():
    rows, trace = run("N(1)\nN(1000 * n) <- N(n), n < 10^15\nN(n)?")
    assert rows == [(1000**power,) for power in range(6)]
    assert "rounds on sparse" in trace


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("N(0)\nN(n + 1) <- N(n)", "still changes after 200,000 rounds"),
        ("N(1)\nN(1000 * n) <- N(n)", "overflow"),
        ("N(2)\nN(n - 1) <- N(n), n > 0\nN(6 % n) <- N(n)", "zero"),
        ("domain Small = 5\noutput N(Small)\nN(0)\nN(n + 1) <- N(n)", "outside"),
    ],
)
def test_a_fault_in_a_computed_key_is_never_skipped(source, cause):
    with pytest.raises(einlog.EinlogError, match=cause):
        run(f"{source}\nN(n)?")


def test_a_written_axis_ends_at_the_last_position_that_has_an_entry():
    source = "A(0), A(1), A(2), A(9), B(0), B(1), B(2)\nC[i + 1] = 1 if A(i), B(i)\nD[i] = C[i] + 1\nD[i]?"
    assert run(source)[0] == [(0, 1.0), (1, 2.0), (2, 2.0), (3, 2.0)]
