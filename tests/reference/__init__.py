"""A slow, plain evaluator of the language, random programs for it, and the check that the product agrees.

It shares only the parser with the product. It works over dicts, by enumeration, and covers all but files, inputs,
`sample` and learning. It does not notice when a program ranges over an axis that has no fixed domain.

    @agreement_settings(20)
    @given(programs("datalog"))
    def test_my_backend(source):
        assert_agrees(source, backend="mine")
"""

import os

from hypothesis import HealthCheck, Phase, settings

from reference.agreement import assert_agrees
from reference.evaluator import Answer, evaluate
from reference.generators import FAMILIES, program_from, programs
from reference.terms import InvalidProgram, NotCovered

__all__ = [
    "FAMILIES",
    "Answer",
    "InvalidProgram",
    "NotCovered",
    "agreement_settings",
    "assert_agrees",
    "evaluate",
    "program_from",
    "programs",
]


def agreement_settings(examples):
    """Hypothesis settings that give the same programs in every run. EINLOG_EXAMPLES overrides their number."""
    return settings(
        max_examples=int(os.environ.get("EINLOG_EXAMPLES", examples)),
        derandomize=True,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
