"""Tensors and relations in a flow's file: Arrow IPC streams."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from einlog.diagnostics import DataError
from einlog.operators.operator import brief, is_torch

ARROW = "application/vnd.apache.arrow.stream"
_ARRAY = b"einlog.array"
"""The schema metadata that marks a table's one column as a flattened array: a version and a shape, in JSON."""
_VERSION = 1


@dataclass(frozen=True)
class Media:
    """Bytes with a MIME type."""

    data: bytes = field(repr=False)
    mimetype: str


def to_media(value: Any) -> Media:
    import pyarrow as pa

    if isinstance(value, Media):
        return value
    if is_torch(value):
        value = value.detach().cpu().numpy()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        header = json.dumps({"version": _VERSION, "shape": value.shape})
        table = pa.table({"value": value.ravel()}, metadata={_ARRAY: header})
    elif hasattr(value, "to_arrow"):
        table = value.to_arrow()
    elif hasattr(value, "__arrow_c_stream__"):
        table = pa.table(value)
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    else:
        raise DataError(
            f"{brief(value)} cannot be saved in a flow",
            fix="save strings, numbers, arrays of numbers or frames; give a program as its text",
        )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return Media(sink.getvalue().to_pybytes(), ARROW)


def from_media(data: bytes, mimetype: str) -> object:
    """An array or a table if the bytes are Arrow's; else `Media`, or the bytes themselves if they have no type."""
    if mimetype != ARROW:
        return Media(data, mimetype) if mimetype else data
    import pyarrow as pa

    try:
        table = pa.ipc.open_stream(data).read_all()
        table.validate(full=True)
        if _ARRAY not in (table.schema.metadata or {}):
            return table
        header = json.loads(table.schema.metadata[_ARRAY])
        if header["version"] != _VERSION:
            raise DataError(f"this array has format version {header['version']}, not {_VERSION}", fix="upgrade Einlog")
        return np.array(table["value"].to_numpy()).reshape(header["shape"])
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"this media is not a whole Arrow stream: {error}", fix="save the flow again") from None
