"""Large delimited files, through PyArrow's reader. It reads cells as text, or it would take 007 for 7."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from einlog.data.columns import Column
from einlog.data.files.arrow import encode_strings, to_numpy
from einlog.data.files.layout import Layout
from einlog.data.files.records import PADDING, Dialect
from einlog.data.files.request import Request


def read_bulk(data: bytes, layout: Layout, dialect: Dialect, request: Request) -> list[Column] | None:
    """The picked columns, or None if the text is not regular enough for PyArrow to read it as the splitter would."""
    if dialect.quotes and not _plainly_quoted(data, dialect.separator):
        return None
    if data.startswith(b"\xef\xbb\xbf"):  # PyArrow would drop it.
        return None
    names = [str(position) for position in range(layout.width)]
    kind = pa.int64() if _only_integers(data, dialect.separator) else pa.string()
    table = _read(data, names, kind, layout, dialect)
    if table is None and kind == pa.int64():
        table = _read(data, names, pa.string(), layout, dialect)
    if table is None:
        return None
    arity = 0 if layout.grid else request.arity
    options = request.options
    plain_values = options.decimal == "." or (options.decimal is None and dialect.separator != ";")
    # Parsing one column of a grid early would hide its decimal mark from the others.
    cells = [table[names[position]] for position in layout.picked]
    values = [_floats(column) if plain_values else None for column in cells[arity:]]
    parsed = [column for column in values if column is not None]
    return [*map(_keys, cells[:arity]), *(parsed if len(parsed) == len(values) else map(_keys, cells[arity:]))]


def _read(data: bytes, names: list[str], kind: Any, layout: Layout, dialect: Dialect) -> Any:
    try:
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, block_size=4 << 20),
            csv.ParseOptions(
                delimiter=dialect.separator, quote_char=dialect.quotes and '"', newlines_in_values=dialect.quotes
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, kind),
                null_values=[],
                include_columns=[names[position] for position in sorted(set(layout.picked))],
            ),
        )
    except pa.ArrowInvalid:
        return None


def _only_integers(data: bytes, separator: str) -> bool:
    """Whether the text is all digits, and no cell has a leading zero."""
    text = np.frombuffer(data, np.uint8)
    if re.match(rb"0[0-9]", data):
        return False
    for start in range(0, len(text), 1 << 18):  # In pieces that stay in the cache.
        piece = text[start : start + (1 << 18) + 2]
        digit = piece - ord("0") < 10
        if not (digit | (piece == ord(separator)) | (piece == ord("\n")) | (piece == ord("\r"))).all():
            return False
        if (~digit[:-2] & (piece[1:-1] == ord("0")) & digit[2:]).any():
            return False
    return True


def _plainly_quoted(data: bytes, separator: str) -> bool:
    """Whether quotes only ever enclose whole cells that have no padding to keep and no rows to swallow."""
    mark = f"\\x{ord(separator):02x}"
    breaks = r"\r\n" if separator in "\t " else ""
    edge, inner = f'(?:[^"{PADDING}{breaks}]|"")', f'(?:[^"{breaks}]|"")'
    padding = PADDING.replace(separator, "")
    bare = rf'[{padding}]*(?:[^"{padding}{mark}\r\n][^{mark}\r\n]*)?'
    cell = f'(?:"(?:{edge}(?:{inner}*{edge})?)?"|{bare})'
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    whole = pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(whole, rf"\A(?:{cell}[{mark}\r\n])*{cell}\z")[0].as_py())


def _keys(cells: Any) -> Column:
    if cells.type == pa.int64():
        return Column(to_numpy(cells))
    if pc.all(pc.ascii_is_decimal(cells)).as_py():
        lengths = to_numpy(pc.binary_length(cells))
        zeros = to_numpy(pc.starts_with(cells, "0"))
        if lengths.max() <= 18 and not (zeros & (lengths > 1)).any():
            return Column(to_numpy(cells.cast(pa.int64())))
    return encode_strings(cells)


def _floats(cells: Any) -> Column | None:
    try:
        values = to_numpy(cells.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        return None
    return None if np.isnan(values).any() else Column(values)
