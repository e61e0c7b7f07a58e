"""Reading .csv, .tsv and .facts files.

The first rows settle the layout. A regular body is then read whole: by string methods while that is quicker than
importing PyArrow, and by PyArrow beyond. Anything irregular, every error included, is left to the record splitter.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einlog.data.columns import Column, Listing
from einlog.data.files.cells import encode, has_empty, rewrite
from einlog.data.files.layout import SAMPLE, Layout, find_layout, is_comment
from einlog.data.files.records import PADDING, Dialect, Record, skip_lines, split_records
from einlog.data.files.request import Request
from einlog.data.files.separators import find_hint, find_separator
from einlog.data.files.tables import Body, collect, finish
from einlog.data.packed import FEWEST, Packed, is_printable, line_bounds, pack
from einlog.data.text import read_utf8

LARGE = 4 << 20
"""Bytes from which PyArrow repays its import."""

LARGE_QUOTED = 256 << 10
"""The same for text that string methods cannot split."""


def read_delimited(path: Path, usual: str, request: Request) -> Listing | NDArray[Any]:
    """Read a file whose extension suggests the `usual` separator."""
    options = request.options
    data = read_utf8(path, options.encoding)
    hint = find_hint(data)
    skip = max(options.skip, bool(hint))
    offset = skip_lines(data, skip)
    separator = options.separator or hint or find_separator(data, offset, skip + 1, usual, request)
    dialect = Dialect(separator, options.quotes is not False)
    layout = find_layout(take_sample(split_records(data, offset, skip + 1, dialect, request)), request)
    return finish(_read_body(data, layout, dialect, request), layout, request, european=separator == ";")


def read_facts(path: Path, request: Request) -> Listing | NDArray[Any]:
    """Read a file as Soufflé does: every line is a fact, and every character between tabs is part of a key."""
    options = request.options
    data = read_utf8(path, options.encoding)
    if request.width == 0:
        return Listing(request.origin, int(bool(data.strip())), ())
    dialect = Dialect(options.separator or "\t", quotes=False, verbatim=True)
    sample = list(islice(split_records(data, skip_lines(data, options.skip), options.skip + 1, dialect, request), 2))
    names = sample.pop(0).cells if options.header and sample else None
    width = len(names) if names else len(sample[0].cells) if sample and options.columns else request.width
    picked = request.pick(names, width) if sample or names else range(width)
    layout = Layout(sample[0] if sample else None, width, picked, names)
    return finish(_read_body(data, layout, dialect, request), layout, request)


def take_sample(records: Iterator[Record]) -> list[Record]:
    """The first rows, however many comments come before them."""
    sample: list[Record] = []
    for record in records:
        sample.append(record)
        if not (record.hashed and re.fullmatch(r"#+( .*)?", record.cells[0])):
            break
    return sample + list(islice(records, SAMPLE))


def _read_body(data: bytes, layout: Layout, dialect: Dialect, request: Request) -> Body:
    first = layout.first
    if first is None:
        return collect((), layout, request)

    def records() -> Iterator[Record]:
        return split_records(data, first.offset, first.line, dialect, request)

    columns = None if layout.margin else read_regular(data[first.offset :], layout, dialect, request)
    if columns is None:
        return collect(records(), layout, request)
    lines = _count_lines(data, first.offset)
    if lines == len(columns[0]):
        start = first.line
        return Body(columns, lambda row: start + row)

    def line(row: int) -> int:
        rows = (record for record in records() if not is_comment(record, layout.width, request))
        return next(islice(rows, row, None)).line

    return Body(columns, line)


def _count_lines(data: bytes, start: int) -> int:
    end = len(data)
    while end > start and data[end - 1] in b"\r\n":
        end -= 1
    returns = data.count(b"\r", start, end) - data.count(b"\r\n", start, end) if b"\r" in data else 0
    return data.count(b"\n", start, end) + returns + 1


def read_regular(data: bytes, layout: Layout, dialect: Dialect, request: Request) -> list[Column] | None:
    """The picked columns, if every row is plainly a row of the right width."""
    separator = dialect.separator
    if not dialect.verbatim:
        if b"#" in data and request.options.comments is not False and _may_have_comments(data, layout, request):
            return None
        if separator == " " and (b"\t" in data or b"  " in data or re.search(rb"(?:^|[\r\n]) | (?:[\r\n]|$)", data)):
            return None
    quoted = dialect.quotes and b'"' in data
    columns = None
    if len(data) < LARGE and not quoted:
        columns = _split(data, layout, separator)
    if columns is None and len(data) >= LARGE_QUOTED:
        from einlog.data.files.bulk import read_bulk

        columns = read_bulk(data, layout, replace(dialect, quotes=quoted), request)
    if columns is None or dialect.verbatim:
        return columns
    strip = methodcaller("strip", PADDING)
    if not data.isascii() or b" " in data or (separator != "\t" and b"\t" in data):
        columns = [c if c.rows is None or isinstance(c.held, Packed) else rewrite(c, strip) for c in columns]
    # A row of empty cells is a blank line, which only the record splitter can tell from a row with gaps.
    return None if all(map(has_empty, columns)) else columns


def _may_have_comments(data: bytes, layout: Layout, request: Request) -> bool:
    # A lone cell that starts with # is a comment too, but it makes the rows uneven, which is found anyway.
    mark = rb" *#" if request.options.comments else rb" *#+ "
    starts = (b"\n", b"\r") if b"\r" in data else (b"\n",)
    return bool(re.match(mark, data) or any(re.search(start + mark, data) for start in starts))


@cache
def _all_but(separator: str) -> bytes:
    return bytes(byte for byte in range(256) if byte not in (ord(separator), ord("\n")))


def _split(data: bytes, layout: Layout, separator: str) -> list[Column] | None:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.rstrip(b"\n")
    width, mark = layout.width, separator.encode()
    skeleton = data.translate(None, _all_but(separator)) + b"\n"
    rows = len(skeleton) // width
    if skeleton != (mark * (width - 1) + b"\n") * rows or (width == 1 and b"\n\n" in data):
        return None
    data = data.replace(mark, b"\n")
    integers = _integers(data, rows * width)
    if integers is not None:
        return [Column(integers[position::width].copy()) for position in layout.picked]
    if rows >= FEWEST and (packed := _packed(data + b"\n", rows, layout)) is not None:
        return packed
    cells = data.decode().split("\n")
    return [encode(cells[position::width]) for position in layout.picked]


def _packed(lines: bytes, rows: int, layout: Layout) -> list[Column] | None:
    """The picked columns of a table with a cell on each line, if all their cells are plain."""
    if not is_printable(lines, but=rows * layout.width):
        return None
    starts, ends = line_bounds(lines)
    found = [pack(lines, starts[place :: layout.width], ends[place :: layout.width]) for place in layout.picked]
    return None if None in found else [Column(*cells.distinct()) for cells in found if cells is not None]


def _integers(data: bytes, count: int) -> NDArray[np.int64] | None:
    """The lines as integers, if each is one with no sign and no leading zero."""
    if data.translate(None, b"0123456789\n") or re.match(rb"0[0-9]", data) or re.search(rb"\n0[0-9]", data):
        return None
    integers = np.fromstring(data, np.int64, sep="\n")
    # An empty cell shortens the result, and an overflow saturates.
    return integers if len(integers) == count and data.strip() and integers.max() < 10**18 else None
