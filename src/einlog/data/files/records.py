"""Splitting delimited text into records, one at a time. This defines the format: the faster readers must agree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from einlog.data.files.request import Request

PADDING = " \t\xa0\u200b\ufeff"

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")


@dataclass(frozen=True, slots=True)
class Dialect:
    """A space as the separator means any run of blanks. `verbatim` text has no padding, as in Soufflé's files."""

    separator: str
    quotes: bool = True
    verbatim: bool = False


class Record(NamedTuple):
    """A row that is not blank: where it starts, and whether with an unquoted `#`."""

    line: int
    offset: int
    cells: list[str]
    hashed: bool = False


def skip_lines(data: bytes, lines: int) -> int:
    """The offset after some lines."""
    offset = 0
    for _, match in zip(range(lines), _LINE.finditer(data), strict=False):
        offset = match.end()
    return offset


def split_records(data: bytes, offset: int, line: int, dialect: Dialect, request: Request) -> Iterator[Record]:
    """The records from an offset, which is the start of the given line."""
    while offset < len(data):
        match = _LINE.match(data, offset)
        assert match
        text, end = match[1].decode(), match.end()
        hashed = text.lstrip(" ").startswith("#") and not dialect.verbatim
        remark = hashed and request.options.comments is not False and (request.options.comments or "# " in text[:4])
        if dialect.quotes and '"' in text and not remark:
            cells, end = _split_quoted(data, offset, line, dialect.separator, request)
            lines, blank = len(data[offset:end].splitlines()), not any(cells) and request.options.missing != "keep"
        else:
            cells = _split_plain(text, dialect)
            lines, blank = 1, not text if dialect.verbatim else not any(cells)
        if not blank:
            yield Record(line, offset, cells, hashed)
        offset, line = end, line + lines


def _split_plain(text: str, dialect: Dialect) -> list[str]:
    if dialect.verbatim:
        return text.split(dialect.separator)
    cells = re.split(r"[ \t]+", text.strip(" \t")) if dialect.separator == " " else text.split(dialect.separator)
    return [cell.strip(PADDING) for cell in cells]


@cache
def _cell(separator: str) -> re.Pattern[bytes]:
    if separator == " ":
        pattern = r'[ \t]*+(?:"((?:[^"]++|"")*+)"|([^ \t\r\n]*+))(?:[ \t]*+(\r\n?|\n|\Z)|[ \t]++)'
    else:
        blank, mark = " " if separator == "\t" else r"[ \t]", re.escape(separator)
        pattern = rf'(?:{blank}*+"((?:[^"]++|"")*+)"{blank}*+|([^{mark}\r\n]*+))(?:(\r\n?|\n|\Z)|{mark})'
    return re.compile(pattern.encode())


def _split_quoted(data: bytes, offset: int, line: int, separator: str, request: Request) -> tuple[list[str], int]:
    cells = []
    while True:
        match = _cell(separator).match(data, offset)
        assert match
        quoted, bare, end = match.groups()
        if quoted is None:
            cells.append(bare.decode().strip(PADDING))
            # Tab-separated files are mostly written with no quoting, so there a stray quote is just a character.
            if separator != "\t" and cells[-1].startswith('"') and cells[-1].count('"') % 2:
                fix = "close it, or add quotes=false if quotes are ordinary characters here"
                raise request.fault(line, f"the quote that opens {cells[-1][:40]} does not close at a cell's end", fix)
        else:
            cells.append(quoted.decode().replace('""', '"'))
            if request.options.quotes is None and swallows_rows(cells[-1], separator):
                fix = "add quotes=true if that is one cell, or quotes=false if quotes are ordinary characters here"
                raise request.fault(line, "a quote opens here and closes on a later line", fix)
        offset = match.end()
        if end is not None:
            return cells, offset


def swallows_rows(cell: str, separator: str) -> bool:
    """Whether a quoted cell could as well be several rows of a file that has no quoting."""
    broken = "\n" in cell or "\r" in cell
    return broken and separator in "\t " and (separator in cell or cell[0] in "\r\n")
