"""Programs written by hand, one for each corner of a sentence of the language page, and faults once found.

The files in programs/ hold programs with a blank line between them, each under a comment that names it. In refused.txt,
what follows a colon in that comment must be in the error's message.
"""

import itertools
from pathlib import Path

import pytest
from reference import InvalidProgram, assert_agrees, evaluate

import einlog

BACKENDS = ("auto", "dense", "sparse")


def programs_in(name):
    text = (Path(__file__).parent / "programs" / name).read_text(encoding="utf-8")
    return [pytest.param(source + "\n", id=source.partition("\n")[0][3:]) for source in text.strip().split("\n\n")]


@pytest.mark.parametrize("source", programs_in("corners.txt"))
def test_the_product_agrees_with_the_reference(source):
    for backend, (mode, optimise) in itertools.product(BACKENDS, [("compiled", True), ("interpreted", False)]):
        assert_agrees(source, backend=backend, mode=mode, optimise=optimise)


@pytest.mark.parametrize("source", programs_in("refused.txt"))
def test_both_refuse(source):
    title, _, program = source.partition("\n")
    with pytest.raises(InvalidProgram):
        evaluate(program)
    with pytest.raises(einlog.EinlogError) as caught:
        [list(answer) for answer in einlog.compile(program).run().answers]
    assert title.partition(": ")[2] in f"{caught.value.cause} {caught.value.fix}"
