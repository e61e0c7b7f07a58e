"""What kernels are written in: pointers, bit instructions, and the C allocator.

A kernel takes and returns only 64-bit integers and uses nothing of Numba's run time, so its object code stands alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., int])
_WORD = ir.IntType(64)


def kernel(function: F) -> F:
    """Compile a function now, for that one signature."""
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled: F = njit(signature, **options)(function)
    return compiled


def _unary(result: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typer(typing: Any, value: Any) -> Any:
        return result(types.int64), lambda context, builder, _, arguments: emit(context, builder, arguments[0])

    return intrinsic(typer)


def _pointer(element: Any) -> Any:
    kind = types.CPointer(element)
    return _unary(kind, lambda context, builder, address: builder.inttoptr(address, context.get_value_type(kind)))


words = _pointer(types.int64)
keys = _pointer(types.int32)
reals = _pointer(types.float64)

_ZERO_IS_DEFINED = ir.Constant(ir.IntType(1), 0)
popcount = _unary(types.int64, lambda _, builder, word: builder.ctpop(word))
lowest_bit = _unary(types.int64, lambda _, builder, word: builder.cttz(word, _ZERO_IS_DEFINED))
leading_zeros = _unary(types.int64, lambda _, builder, word: builder.ctlz(word, _ZERO_IS_DEFINED))
poll = _unary(
    types.int64,
    lambda _, builder, address: builder.load_atomic(builder.inttoptr(address, _WORD.as_pointer()), "monotonic", 8),
)


def _fetch_add(typing: Any, address: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(arguments[0], _WORD.as_pointer()), arguments[1], "monotonic")

    return types.int64(types.int64, types.int64), emit


fetch_add = intrinsic(_fetch_add)

malloc = types.ExternalFunction("malloc", types.int64(types.int64))
free = types.ExternalFunction("free", types.void(types.int64))
memmove = types.ExternalFunction("memmove", types.int64(types.int64, types.int64, types.int64))
madvise = types.ExternalFunction("madvise", types.int32(types.int64, types.int64, types.int32))
