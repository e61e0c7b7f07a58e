"""Reading whole arrays for a fused kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from einlog.data.tensors import Dense, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import Read, axes_in
from einlog.kernels.context import Context, Registers
from einlog.kernels.views import plain_array

if TYPE_CHECKING:
    from einlog.kernels.torch_fused import Block


def distinct_axes(read: Read) -> bool:
    return len(axes_in(read)) == sum(type(term) is Axis for term in read.terms)


def full_extent(tensor: Tensor) -> int | None:
    """The length of a range that has no holes."""
    return tensor.shape[0] if type(tensor) is Dense and tensor.mask is None else None


def labelled(reads: Sequence[Read], registers: Registers, context: Context) -> list[Block] | None:
    """The reads' arrays, if each has an entry everywhere and they agree on the length of every axis."""
    from einlog.kernels.torch_fused import Block

    blocks, sizes = [], dict[object, int]()
    for read in reads:
        array = plain_array(read, registers, context)
        if array is None:
            return None
        blocks.append(Block(array.values, tuple(term for term in read.terms if type(term) is Axis)))
        if not all(0 < size == sizes.setdefault(axis, size) for axis, size in blocks[-1].sizes.items()):
            return None
    return blocks
