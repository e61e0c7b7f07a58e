"""Listings from Arrow tables, whose columns have types of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from einlog.data.columns import Column, Listing
from einlog.data.files.cells import Line, drop_gaps, normalised, rewrite, through, too_large
from einlog.data.files.dates import UTC, trimmed
from einlog.data.files.request import Request
from einlog.data.packed import FEWEST, Packed, is_printable, pack
from einlog.diagnostics import DataError


def to_numpy(cells: Any) -> NDArray[Any]:
    """Numbers or Booleans with no nulls. PyArrow's own method imports pandas, which takes longer than most jobs."""
    if pa.types.is_boolean(cells.type):
        return to_numpy(cells.cast(pa.uint8())).view(bool)
    kind = "f" if pa.types.is_floating(cells.type) else "u" if pa.types.is_unsigned_integer(cells.type) else "i"
    dtype = np.dtype(f"{kind}{cells.type.byte_width}")
    parts = [
        np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)
        for chunk in getattr(cells, "chunks", [cells])
        if len(chunk)
    ]
    return np.concatenate(parts) if parts else np.empty(0, dtype)


def encode_strings(cells: Any) -> Column:
    encoded = pc.dictionary_encode(cells.cast(pa.large_string()))
    if not len(encoded):
        return Column(np.empty(0, object), np.empty(0, np.int32))
    keys = encoded.chunks[-1].dictionary  # The chunks share one dictionary.
    rows = np.concatenate([to_numpy(chunk.indices) for chunk in encoded.chunks])
    return Column(_packed(keys) or np.fromiter(keys.to_pylist(), object, len(keys)), rows)


def _packed(strings: Any) -> Packed | None:
    if len(strings) < FEWEST or strings.null_count:
        return None
    _, offsets, characters = strings.buffers()
    bounds, text = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset), characters.to_pybytes()
    return pack(text, bounds[:-1], bounds[1:]) if is_printable(text) else None


def data_columns(schema: Any) -> list[int]:
    """The positions of the columns, but for the row numbers that pandas adds to a filtered frame."""
    return [position for position, name in enumerate(schema.names) if not name.startswith("__index_level_")]


def from_table(table: Any, request: Request) -> Listing:
    table = table.select(data_columns(table.schema))
    return from_picked(table, request.pick(table.column_names, table.num_columns), request)


def from_picked(table: Any, picked: Sequence[int], request: Request) -> Listing:
    """The listing in some columns of a table: the keys, then any value."""
    first = 0 if request.from_python else 1
    line: Line = first.__add__
    labels = [table.column_names[position] for position in picked]
    columns = [_decoded(table.column(position)) for position in picked]
    matrix = request.arity == 2 and not request.boolean and all(pa.types.is_floating(each.type) for each in columns)
    if matrix and request.from_python and not request.is_named_by(labels):
        raise DataError(
            f"{request.origin} has three columns of floats, so it could be a matrix, or two keys and a value",
            fix="pass .to_numpy() for a matrix, or name the key columns after the variables",
        )
    gaps = [to_numpy(pc.is_null(cells, nan_is_null=axis < request.arity)) for axis, cells in enumerate(columns)]
    kept = drop_gaps(gaps, labels, line, request)
    rows = table.num_rows
    if kept is not None:
        columns, rows, line = [cells.take(kept) for cells in columns], len(kept), through(line, kept)
    keys = tuple(_keys(columns[axis], labels[axis], request) for axis in range(request.arity))
    values = None if request.boolean else to_values(columns[-1], labels[-1], request)
    return Listing(request.origin, rows, keys, values, line)


def _decoded(cells: Any) -> Any:
    """Plain cells. A dictionary may hold nulls, repeats, and keys that no row has and the domain must not get."""
    if not pa.types.is_dictionary(cells.type):
        return cells
    kind = pa.large_string() if _is_text(cells.type.value_type) else cells.type.value_type
    return pa.chunked_array([chunk.dictionary.cast(kind).take(chunk.indices) for chunk in cells.chunks], kind)


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _keys(cells: Any, label: str, request: Request) -> Column:
    kind = cells.type
    if not len(cells):
        return Column(np.empty(0, np.int64), untyped=True)
    if _is_text(kind) or pa.types.is_date(kind):
        return normalised(encode_strings(cells))
    if pa.types.is_time(kind):
        return rewrite(encode_strings(cells), trimmed)
    if pa.types.is_timestamp(kind):  # Without its zone, a column holds the times in UTC.
        return rewrite(encode_strings(cells.cast(pa.timestamp(kind.unit))), partial(trimmed, zone=UTC * bool(kind.tz)))
    if pa.types.is_decimal(kind):
        return replace(encode_strings(cells), untyped=True)
    if pa.types.is_floating(kind):
        return Column(to_numpy(cells).astype(np.float64, copy=False))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        keys = to_numpy(cells)
        if keys.dtype == np.uint64 and keys.max() >= 2**63:
            raise too_large(label, request)
        return Column(keys.astype(np.int64, copy=False))
    raise DataError(
        f"column {label} of {request.origin} has the type {kind}, which cannot be a key",
        fix="convert it to strings, integers or floats",
    )


def to_values(cells: Any, label: str, request: Request) -> NDArray[np.floating[Any]]:
    kind = cells.type
    if not len(cells):
        return np.empty(0)
    if pa.types.is_decimal(kind):
        return to_numpy(cells.cast(pa.string()).cast(pa.float64()))  # The direct cast does not round to nearest.
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        raise DataError(
            f"column {label} of {request.origin} should hold the values, but has the type {kind}",
            fix="put the keys first and the numbers last, or name the key columns after the variables",
        )
    narrow = pa.types.is_floating(kind) and kind.byte_width <= 4
    return to_numpy(cells).astype(np.float32 if narrow else np.float64, copy=False)
