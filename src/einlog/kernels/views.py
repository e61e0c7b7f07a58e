"""Reading a stored tensor as a frame: naming its positions, selecting constants and taking diagonals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from einlog.data.columns import Codes
from einlog.data.tensors import Dense, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import Read, axes_in
from einlog.kernels.context import Context, Registers
from einlog.kernels.frames import Frame, arrange, box, empty, group, rows_where, take, with_block, with_keys
from einlog.kernels.keys import code_of, constant

_MOST_DENSE_AXES = 30


class TooSparse(Exception):
    """A tensor's codes are too far apart to index an array."""


def stand_in(position: int, domain: str = "") -> Axis:
    """An axis for a position that has none of its own. Real axes have ids from 0."""
    return Axis(-1 - position, domain=domain)


def whole(tensor: Tensor, axes: Sequence[Axis]) -> Frame:
    """All of a tensor, with a distinct axis on each position."""
    form = tensor.exchange()
    keys = {axes[position]: column for position, column in zip(form.keyed, form.codes, strict=True)}
    extents = dict(zip((axis for axis in axes if axis not in keys), form.extents, strict=True))
    return Frame(keys, form.rows, extents, form.values, form.mask, form.indexes)


def _select(frame: Frame, axis: Axis, code: int, context: Context) -> Frame:
    if axis in frame.keys:

        def rows() -> Codes:
            groups = group(frame, [axis], context)
            found, present = groups.find([np.array([code])], 1)
            return groups.expand(found[present], found[present])[1]

        chosen = take(frame, context.remember(("select", code), (frame.keys[axis],), rows), context)
        del chosen.keys[axis]
        return chosen
    if not 0 <= code < frame.extents[axis]:
        return empty(frame.axes - {axis}, frame.values is None, context)
    before: tuple[Any, ...] = (slice(None),) * (1 + list(frame.extents).index(axis))
    return replace(
        frame,
        extents={other: extent for other, extent in frame.extents.items() if other != axis},
        values=None if frame.values is None else frame.values[(*before, code)],
        mask=None if frame.mask is None else frame.mask[(*before, code if frame.mask.shape[len(before)] > 1 else 0)],
    )


def _diagonal(frame: Frame, axis: Axis, twin: Axis, context: Context) -> Frame:
    if axis in frame.extents and twin in frame.extents and frame.mask is None and frame.values is not None:
        rest = {other: extent for other, extent in frame.extents.items() if other not in (axis, twin)}
        length, width = min(frame.extents[axis], frame.extents[twin]), frame.extents[twin]
        block = arrange(frame, [*rest, axis, twin], context).values
        assert block is not None
        flat = block.reshape((frame.rows, *rest.values(), frame.extents[axis] * width))
        return replace(frame, extents=rest | {axis: length}, values=flat[..., : length * (width + 1) : width + 1])
    frame = with_keys(frame, [axis, twin], context)
    first, second = frame.keys[axis], frame.keys[twin]
    frame = take(
        frame, context.remember("diagonal", (first, second), lambda: rows_where(first == second, len(first))), context
    )
    return replace(frame, keys={other: column for other, column in frame.keys.items() if other != twin})


def view(read: Read, registers: Registers, context: Context) -> Frame:
    """The entries that a read sees, on its distinct axes."""
    tensor = registers[read.tensor]
    axes: list[Axis] = []
    twins, codes = {}, {}
    for position, term in enumerate(read.terms):
        if isinstance(term, Axis) and term not in axes:
            axes.append(term)
            continue
        axes.append(stand_in(position))
        if isinstance(term, Axis):
            twins[axes[-1]] = term
        elif (code := code_of(constant(term, registers, context), context.domain(read.tensor, position))) is None:
            return empty(axes_in(read), context.types[read.tensor].boolean, context)
        else:
            codes[axes[-1]] = code
            tensor = tensor.where(position, code)
    frame = whole(tensor, axes)
    for axis, code in codes.items():
        frame = _select(frame, axis, code, context)
    for twin, axis in twins.items():
        frame = _diagonal(frame, axis, twin, context)
    return frame


def densified(frame: Frame, context: Context) -> Frame:
    """The frame as one block, unless that would be far larger than its entries, and large."""
    extents = box(frame, frame.keys, context)
    if extents is None or len(frame.axes) > _MOST_DENSE_AXES:
        raise TooSparse
    if np.prod([*extents.values(), *frame.extents.values()], dtype=float) > max(2**25, 64 * frame.cells):
        raise TooSparse
    return with_block(frame, extents, context)


def plain_array(read: Read, registers: Registers, context: Context) -> Dense | None:
    """The array that a read with distinct axes sees, if it has an entry everywhere: a quick `view`."""
    tensor = registers[read.tensor]
    if type(tensor) is not Dense or tensor.mask is not None or tensor.values is None:
        return None
    index: list[int | slice] = []
    for position, term in enumerate(read.terms):
        if type(term) is Axis:
            index.append(slice(None))
            continue
        code = code_of(constant(term, registers, context), context.domain(read.tensor, position))
        if code is None or not 0 <= code < tensor.shape[position]:
            return None
        index.append(code)
    values = tensor.values[(*index, ...)]
    return Dense(values, tuple(values.shape))
