"""Reading through index functions, and flattening and unflattening axes."""

from __future__ import annotations

from dataclasses import replace
from math import prod

import numpy as np

from einlog.data.dictionaries import Positions
from einlog.data.tensors import Tensor
from einlog.diagnostics import RunError
from einlog.ir.axes import Axis
from einlog.ir.expressions import Guard, KeyCall, KeyExpression, Literal, Read, axes_in
from einlog.ir.linear import slope, solve
from einlog.ir.nodes import Computed, Concat, Einsum, Piece, Reindex, Split
from einlog.ir.semirings import BOOLEAN, SUM_PRODUCT
from einlog.kernels.combine import unite
from einlog.kernels.context import Context, Registers
from einlog.kernels.contract import contract, pending_parts
from einlog.kernels.frames import Frame, aligned, arrange, resize, to_tensor, with_block
from einlog.kernels.keys import evaluate
from einlog.kernels.lookup import both
from einlog.kernels.views import stand_in, view


def reindex(node: Reindex, registers: Registers, context: Context) -> Tensor:
    stored = context.types[node.source.tensor]
    terms, indices = list(node.source.terms), {}
    for position, (term, domain) in enumerate(zip(terms, stored.domains, strict=True)):
        if axes_in(term) and not (isinstance(term, Axis) and term.domain == domain):
            terms[position] = axis = stand_in(position + len(terms), domain)
            indices[axis] = term
    source = Read(node.source.tensor, tuple(terms))
    frame = _windows(view(source, registers, context), indices, node, registers, context)
    if frame is None:
        einsum = _as_join(node, source, indices, stored.boolean)
        frame = contract(einsum, pending_parts(einsum.guard.conditions, (), einsum.computed), registers, context)
    return to_tensor(frame, node.output, context)


def _as_join(node: Reindex, source: Read, indices: dict[Axis, KeyExpression], boolean: bool) -> Einsum:
    conditions: list[KeyExpression] = [KeyCall("==", pair) for pair in indices.items()]
    bound, computed = set(axes_in(source, *node.within)), []
    for stored, index in indices.items():
        for axis in axes_in(index):
            if axis not in bound:
                key = solve(index, axis, stored)
                assert key is not None
                bound.add(axis)
                computed.append(Computed(axis, key))
                conditions += [] if index == axis else [KeyCall(">=", (key, Literal(0)))]
    guard = Guard(node.within, (), tuple(conditions))
    return Einsum(node.result, node.output, BOOLEAN if boolean else SUM_PRODUCT, (source,), guard, tuple(computed))


def _windows(
    source: Frame, indices: dict[Axis, KeyExpression], node: Reindex, registers: Registers, context: Context
) -> Frame | None:
    """The read as a strided view of the source's block, padded where it must be, if its indices are linear."""
    ranges = [view(read, registers, context) for read in node.within]
    moving = axes_in(*indices.values())
    extents = {axis: extent for frame in ranges for axis, extent in frame.extents.items()}
    slopes = [[slope(index, axis) for axis in moving] for index in indices.values()]
    if (
        source.values is None
        or source.mask is not None
        or any(frame.keys or len(frame.extents) != 1 for frame in ranges)
        or len(ranges) != len(moving)
        or not all(extents.get(axis) and axis not in source.axes for axis in moving)
        or not all(source.extents.get(axis) for axis in indices)
        or not all(type(context.domains[axis.domain]) is Positions for axis in (*moving, *indices))
        or any(step is None or step < 0 for row in slopes for step in row)
    ):
        return None
    extents = {axis: extents[axis] for axis in moving}
    corners = {axis: np.array([0, extent - 1]) for axis, extent in extents.items()}  # No slope is negative.
    ends = [evaluate(index, corners, registers, context) for index in indices.values()]
    if any(end.keys.dtype.kind != "i" or end.faults is not None for end in ends):
        return None
    kept = {axis: extent for axis, extent in source.extents.items() if axis not in indices}
    source = arrange(source, [*kept, *indices], context)
    mask, widths, starts = None, [(0, 0)] * (1 + len(kept)), [0] * (1 + len(kept))
    for end, (axis, index) in zip(ends, indices.items(), strict=True):
        (first, last), extent = end.keys.tolist(), source.extents[axis]
        widths.append((max(0, -first), max(0, last + 1 - extent)))
        starts.append(max(0, first))
        if sum(widths[-1]) > extent + 16 * prod(extents.values()):
            return None  # Far out of range, padding would outweigh both the source and the result.
        if widths[-1] != (0, 0):
            shape = tuple(extents[own] for own in axes_in(index))
            context.reserve(16.0 * prod(shape), f"a window of shape {shape}")
            grid = dict(zip(moving, np.ix_(*map(np.arange, extents.values())), strict=True))
            place = evaluate(index, grid, registers, context).keys
            mask = both(mask, ((place >= 0) & (place < extent)).reshape((1,) * (1 + len(kept)) + place.shape))
    values = source.values if mask is None else context.arrays.pad(source.values, widths)
    unmoved = np.eye(1 + len(kept), 1 + len(kept) + len(moving), dtype=int).tolist()
    matrix = unmoved + [[0] * (1 + len(kept)) + [step or 0 for step in row] for row in slopes]
    result = replace(source, extents=kept | extents)
    values = context.arrays.strided(values, starts, matrix, result.shape)
    holes = [aligned(frame.mask, frame.extents, result.extents) for frame in ranges if frame.mask is not None]
    for hole in holes:
        values, mask = context.arrays.where(hole, values, 0.0), both(mask, hole)
    return replace(result, values=values, mask=mask)


def _sizes(ranges: tuple[Read, ...], registers: Registers) -> dict[Axis, int]:
    return {axes_in(read)[0]: registers[read.tensor].statistics().shape[0] for read in ranges}


def _along(frame: Frame, sizes: dict[Axis, int], context: Context) -> Frame:
    """The frame with these axes dense, whole and last."""
    frame = resize(with_block(frame, {a: n for a, n in sizes.items() if a in frame.keys}, context), sizes, context)
    return arrange(frame, [*(axis for axis in frame.extents if axis not in sizes), *sizes], context)


def _regroup(frame: Frame, old: dict[Axis, int], new: dict[Axis, int]) -> Frame:
    """Reshape the last axes."""
    extents = {axis: extent for axis, extent in frame.extents.items() if axis not in old}
    front, mask = 1 + len(extents), frame.mask
    if mask is not None:
        mask = np.broadcast_to(mask, (*mask.shape[:front], *old.values())).reshape((*mask.shape[:front], *new.values()))
    values = None if frame.values is None else frame.values.reshape((*frame.shape[:front], *new.values()))
    return replace(frame, extents=extents | new, values=values, mask=mask)


def flatten(piece: Piece, into: Axis, registers: Registers, context: Context) -> Frame:
    """A piece with its flattened axes as one last axis."""
    sizes = _sizes(piece.flattened, registers)
    return _regroup(_along(view(piece.read, registers, context), sizes, context), sizes, {into: prod(sizes.values())})


def _check_length(axis: Axis, length: int, context: Context) -> None:
    domain = context.domains[axis.domain]
    if domain.size not in (None, length) or (domain.size is not None and type(domain) is not Positions):
        raise RunError(f"concat gives {length} positions, but {axis.name} runs over {domain.describe()}")


def concat(node: Concat, registers: Registers, context: Context) -> Tensor:
    into = node.output[-1]
    frames = [flatten(piece, into, registers, context) for piece in node.pieces]
    length = sum(frame.extents[into] for frame in frames)
    _check_length(into, length, context)
    shared = {axis: extent for axis, extent in frames[0].extents.items() if axis != into}
    if all(
        not f.keys and f.mask is None and f.values is not None and f.extents == shared | {into: f.extents[into]}
        for f in frames
    ):
        blocks = [arrange(frame, [*shared, into], context).values for frame in frames]
        values = blocks[0] if len(blocks) == 1 else context.arrays.concatenate(blocks, 1 + len(shared))
        return to_tensor(Frame({}, 1, shared | {into: length}, values), node.output, context)
    shifted, start = [], 0
    for frame in frames:
        widths = [(0, 0)] * len(frame.extents) + [(start, length - start - frame.extents[into])]
        mask = np.ones((1,) * len(widths), np.bool_) if frame.mask is None else frame.mask
        mask = np.pad(np.broadcast_to(mask, (*mask.shape[:-1], frame.extents[into])), widths)
        values = None if frame.values is None else context.arrays.pad(frame.values, widths)
        shifted.append(replace(frame, extents=frame.extents | {into: length}, values=values, mask=mask))
        start += frame.extents[into]
    return to_tensor(unite(shifted, node.output, SUM_PRODUCT, context), node.output, context)


def split(node: Split, registers: Registers, context: Context) -> Tensor:
    whole, parts = _sizes((node.whole,), registers), _sizes(node.into, registers)
    if prod(whole.values()) != prod(parts.values()):
        raise RunError(
            f"split cannot divide {prod(whole.values())} positions into {' x '.join(map(str, parts.values()))}"
        )
    frame = _along(view(node.source, registers, context), whole, context)
    return to_tensor(_regroup(frame, whole, parts), node.output, context)
