"""Index functions that are linear in an axis, and so can be solved for it."""

from __future__ import annotations

from einlog.ir.axes import Axis
from einlog.ir.expressions import KeyCall, KeyExpression, Literal, axes_in
from einlog.ir.traverse import rewrite


def slope(index: KeyExpression, axis: Axis) -> int | None:
    """How much the index moves when the axis moves by one, if that is a whole constant."""
    if axis not in axes_in(index):
        return 0
    match index:
        case Axis():
            return 1
        case KeyCall("negate", (operand,)):
            inner = slope(operand, axis)
            return None if inner is None else -inner
        case KeyCall("+" | "-" as sign, (left, right)):
            first, second = slope(left, axis), slope(right, axis)
            if first is not None and second is not None:
                return first + second if sign == "+" else first - second
        case KeyCall("*", (Literal(int(factor)), operand) | (operand, Literal(int(factor)))):
            inner = slope(operand, axis)
            return None if inner is None else factor * inner
    return None


def solve(index: KeyExpression, axis: Axis, value: KeyExpression) -> KeyExpression | None:
    """The only whole key of the axis at which the index can equal the value. It is rounded, so check it."""
    factor = slope(index, axis)
    if not factor:
        return None
    if index == axis:
        return value
    rest = KeyCall("-", (value, rewrite(index, lambda part: Literal(0) if part == axis else part)))
    return rest if factor == 1 else KeyCall("//", (rest, Literal(factor)))
