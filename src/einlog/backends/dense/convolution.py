"""A product with a read through sliding windows, `K[dx] X[x+dx]`, as one convolution."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from einlog.backends.base import Shortcut
from einlog.backends.dense.labels import distinct_axes, full_extent, labelled
from einlog.data.dictionaries import Positions
from einlog.data.tensors import Dense, Tensor
from einlog.ir.axes import Axis
from einlog.ir.expressions import Literal, Read, axes_in
from einlog.ir.linear import slope
from einlog.ir.nodes import Einsum, Operation, Reindex
from einlog.ir.traverse import rename_axes
from einlog.kernels.context import Context, Registers
from einlog.kernels.keys import constant


def match_convolution(
    node: Einsum, window: Read, weights: Read, private: Mapping[int, Operation]
) -> tuple[Shortcut, list[int]] | None:
    reindex = private.get(window.tensor)
    if not isinstance(reindex, Reindex) or node.guard or not distinct_axes(weights) or window.terms != axes_in(window):
        return None
    source, within = rename_axes(
        (reindex.source, reindex.within), dict(zip(reindex.output, axes_in(window), strict=True))
    )
    taps, ranges = axes_in(weights), {axes_in(read): read.tensor for read in within}
    terms, slides = list(source.terms), []
    for place, index in enumerate(source.terms):
        if isinstance(index, Axis) or not axes_in(index):
            continue
        moving = sorted(axes_in(index), key=lambda axis: axis in taps)
        steps = [slope(index, axis) or 0 for axis in moving]
        if [(axis in taps, axis in node.output) for axis in moving] != [(False, True), (True, False)] or min(steps) < 1:
            return None
        terms[place] = moving[0]
        slides.append((place, *moving, *steps, rename_axes(index, dict.fromkeys(moving, Literal(0)))))
    image = Read(source.tensor, tuple(terms))
    moved = [axis for slide in slides for axis in slide[1:3]]
    if (
        not 1 <= len(slides) <= 3
        or not distinct_axes(image)
        or len({*moved, *axes_in(image)}) != len(slides) + len(axes_in(image))
        or set(ranges) != {(axis,) for axis in moved}
        or not set(node.output) >= set(window.terms) ^ set(taps)
    ):
        return None

    def run(registers: Registers, context: Context) -> Tensor | None:
        from einlog.kernels.torch_fused import Sweep, convolve

        blocks = labelled([image, weights], registers, context)
        sweeps, padded = [], False
        domains = [axis.domain for axis in moved] + [context.types[image.tensor].domains[slide[0]] for slide in slides]
        if blocks is None or not all(type(context.domains[domain]) is Positions for domain in domains):
            return None
        sizes = blocks[0].sizes | blocks[1].sizes
        for _, position, tap, stride, dilation, origin in slides:
            start, length = constant(origin, registers, context), full_extent(registers[ranges[position,]])
            if not length or full_extent(registers[ranges[tap,]]) != sizes[tap] or not isinstance(start, int):
                return None
            places = start + stride * np.arange(length)[:, None] + dilation * np.arange(sizes[tap])
            inside = (places >= 0) & (places < sizes[position])
            if not inside.any(1).all():
                return None  # Some positions have no entry.
            padded |= not inside.all()
            sweeps.append(Sweep(position, tap, stride, dilation, start, length))
        if padded and not context.arrays.is_finite(blocks[1].values):
            return None  # A missing entry cancels an infinity, and padding would not.
        values = convolve(*blocks, sweeps, node.output)
        context.action = "convolution"
        return Dense(values, tuple(values.shape))

    return run, [reindex.result]
