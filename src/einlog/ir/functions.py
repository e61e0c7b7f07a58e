"""The signatures of the built-in functions, of values and of keys."""

from __future__ import annotations

from typing import Literal, NamedTuple

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
NORMALISERS = ("softmax", "log_softmax", "lnorm", "normalize")


class Function(NamedTuple):
    """`keeps_zero`: it gives 0 when its first argument is 0, so it need not visit missing entries."""

    arity: int
    keeps_zero: bool = False


NAMED_FUNCTIONS = {
    **dict.fromkeys(
        ("step", "tanh", "relu", "gelu", "gelu_tanh", "elu", "sqrt", "abs", "sin", "floor", "ceil"), Function(1, True)
    ),
    **dict.fromkeys(("sig", "softplus", "exp", "log", "cos"), Function(1)),
    "leaky_relu": Function(2, True),
    "min": Function(2),
    "max": Function(2),
}
"""Those that a program calls by name."""

FUNCTIONS = {
    **NAMED_FUNCTIONS,
    **dict.fromkeys(("+", "-", "*", "/", "%", "^", *COMPARISONS), Function(2)),
    "negate": Function(1, True),
    "identity": Function(1, True),
}
"""All that an `Apply` may name. A comparison gives 0 or 1."""


class KeyFunction(NamedTuple):
    """A `number` result is an integer where all the arguments are. An arity of `None` is any."""

    arity: int | None
    result: Literal["number", "integer", "float", "string", "truth"]


NAMED_KEY_FUNCTIONS = {
    "length": KeyFunction(1, "integer"),
    "cat": KeyFunction(None, "string"),
    "substring": KeyFunction(3, "string"),
    "matches": KeyFunction(2, "truth"),
    "contains": KeyFunction(2, "truth"),
    "to_string": KeyFunction(1, "string"),
    "to_integer": KeyFunction(1, "integer"),
    "to_float": KeyFunction(1, "float"),
}
"""Those that a program calls by name, apart from the ones that are functions of values too."""

KEY_FUNCTIONS = {
    **NAMED_KEY_FUNCTIONS,
    **dict.fromkeys(("+", "-", "*", "//", "%", "^", "min", "max"), KeyFunction(2, "number")),
    **dict.fromkeys(("negate", "abs"), KeyFunction(1, "number")),
    **dict.fromkeys(("floor", "ceil"), KeyFunction(1, "integer")),
    "/": KeyFunction(2, "float"),
    **dict.fromkeys(COMPARISONS, KeyFunction(2, "truth")),
    **dict.fromkeys(("and", "or"), KeyFunction(None, "truth")),
    "not": KeyFunction(1, "truth"),
    # Of (size, start, stop, step), as Python's `slice.indices` has them; an absent bound is the empty string.
    **dict.fromkeys(("slice_start", "slice_length"), KeyFunction(4, "integer")),
}
"""All that a `KeyCall` may name."""
