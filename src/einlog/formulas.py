"""Formulas as data: build them in Python, read and write them as JSON, and turn them into statements to compile."""

from einlog.syntax.formula_json import from_json, to_json
from einlog.syntax.formulas import (
    And,
    Const,
    Exists,
    ForAll,
    Imply,
    Not,
    Or,
    Pred,
    Score,
    Term,
    TLExpr,
    Var,
    to_rule,
    to_statements,
)

__all__ = [
    "And",
    "Const",
    "Exists",
    "ForAll",
    "Imply",
    "Not",
    "Or",
    "Pred",
    "Score",
    "TLExpr",
    "Term",
    "Var",
    "from_json",
    "to_json",
    "to_rule",
    "to_statements",
]
