"""Right sides that copy a tensor, or slices of it."""

from __future__ import annotations

from dataclasses import replace

from einlog.analysis import terms as t
from einlog.analysis.scope import Scope
from einlog.diagnostics import ProgramError
from einlog.ir.expressions import Literal
from einlog.syntax import tree


def read_copy(
    equation: tree.Equation, indices: tuple[t.Key, ...], scope: Scope
) -> tuple[tuple[t.Key, ...], t.Value] | None:
    """`Y = X` and `Y = X[4:8]`, with variables for the axes that they keep."""
    body = equation.body
    if isinstance(body, tree.Name) and isinstance(equation.head, tree.Name) and scope.names.tensors[body.text].arity:
        whole = tree.Slice(None, None)
        body = tree.Index(body.text, (whole,) * (scope.names.tensors[body.text].arity or 0), span=body.span)
    if not isinstance(body, tree.Index) or not any(isinstance(argument, tree.Slice) for argument in body.arguments):
        return None
    slices = {place: argument for place, argument in enumerate(body.arguments) if isinstance(argument, tree.Slice)}
    kept = indices or tuple(scope.fresh("slice", body.span) for _ in slices)
    if len(kept) != len(slices) or not all(isinstance(index, t.Var) for index in kept):
        raise ProgramError("a slice needs a head with no indices, or a variable for each slice", equation.head.span)
    read = list(
        scope.indices(
            replace(body, arguments=tuple(tree.Number(0) if p in slices else a for p, a in enumerate(body.arguments)))
        )
    )
    for variable, (place, part) in zip(t.free(kept), slices.items(), strict=False):
        step = scope.constants.number(part.step, "the step of a slice") if part.step else 1
        start, stop = (None if bound is None else scope.index(bound) for bound in (part.start, part.stop))
        if (
            t.free(start, stop)
            or not step
            or step != int(step)
            or any(isinstance(b, Literal) and type(b.key) is not int for b in (start, stop))
        ):
            raise ProgramError(
                "a slice is made of constant whole numbers, and its step is not 0", part.span or body.span
            )
        read[place] = variable if (start, stop, step) == (None, None, 1) else t.Sliced(variable, start, stop, int(step))
    return kept, t.Ref(body.name, tuple(read), span=body.span)
