"""Outside functions and models, for programs and flows to call."""

from einlog.operators.operator import Operator
from einlog.operators.registry import resolve_operators as resolve_operators

__all__ = ["Operator"]
