"""Answers as a notebook shows them. Only what is shown is unpacked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from einlog.data.columns import Codes
from einlog.data.tensors import Exchange
from einlog.kernels.frames import Frame

if TYPE_CHECKING:
    from einlog.runtime.answers import Answer

Row = tuple[Any, ...]
_ROWS = 25
_MOST_SORTED = 200_000
_WIDEST_MAP, _WIDEST_NUMBERED = 64, 12
_LONGEST_KEY = 200
_CELLS_AT_ONCE = 2**16


def first_rows(answer: Answer, count: int) -> list[Row]:
    """The first rows in key order or, of an answer too large to sort at a glance, the first that are stored."""
    if len(answer) <= _MOST_SORTED:
        return list(islice(answer, count))
    rows: list[Row] = []
    for part in answer._tensor.chunks():
        cells = np.unravel_index(_first_cells(part, count - len(rows)), (part.rows, *part.extents))
        codes = dict(zip(part.keyed, (column[cells[0]] for column in part.codes), strict=True))
        codes |= dict(zip((p for p in range(part.rank) if p not in codes), cells[1:], strict=True))
        keys = {axis: codes[axis.id] for axis in answer._axes}
        frame = Frame(keys, len(cells[0]), {}, None if part.values is None else part.values[cells])
        rows += zip(*(column.tolist() for column in answer._decoded(frame)), strict=True)
        if len(rows) >= count:
            break
    return rows


def _first_cells(part: Exchange, count: int) -> Codes:
    shape = (part.rows, *part.extents)
    if part.mask is None:
        return np.arange(min(count, math.prod(shape)))
    mask, found = np.broadcast_to(part.mask, shape), np.zeros(0, np.int64)
    for start in range(0, mask.size, _CELLS_AT_ONCE):
        found = np.concatenate([found, start + np.flatnonzero(mask.flat[start : start + _CELLS_AT_ONCE])])
        if len(found) >= count:
            break
    return found[:count]


def _key(key: object) -> str:
    text = key if isinstance(key, str) and key.isprintable() and key else repr(key)
    return text if len(text) <= _LONGEST_KEY else text[:_LONGEST_KEY] + "…"


def _number(value: float, digits: int = 6) -> str:
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.{digits}g}"


def _cells(answer: Answer, row: Row) -> list[str]:
    return list(map(_key, row)) if answer.boolean else [*map(_key, row[:-1]), _number(row[-1])]


def _summary(answer: Answer, shown: int) -> str:
    """A heading, or all there is to say of an answer with no keys."""
    name = answer.name + " (approximate)" * answer.approximate
    if answer._axes:
        which = f"the first {shown}" if len(answer) <= _MOST_SORTED else f"{shown}, unsorted"
        return f"{name}: {len(answer):,} row{'s' * (len(answer) != 1)}" + f"; showing {which}" * (shown < len(answer))
    if answer.boolean:
        return f"{name}: {'true' if len(answer) else 'false'}"
    return next((f"{name} = {_number(value)}" for (value,) in answer), f"{name}: no entry")


def to_text(answer: Answer, count: int = _ROWS) -> str:
    rows = [_cells(answer, row) for row in first_rows(answer, count)] if answer._axes else []
    widths = [max(map(len, column)) for column in zip(answer.columns, *rows, strict=True)]
    table = [answer.columns, ["-" * width for width in widths], *rows] if rows else []
    lines = (("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in table)
    return "\n".join([_summary(answer, len(rows)), *lines])


def to_html(answer: Answer) -> str:
    """A heat map for a small, well-filled real matrix, and else a table of the first rows."""
    is_matrix = not answer.boolean and len(answer._axes) == 2 and len(answer) <= _WIDEST_MAP**2
    shown = len(answer)
    if not (table := _heat_map(answer.columns, list(answer)) if is_matrix else ""):
        rows = first_rows(answer, _ROWS) if answer._axes else []
        body = [_row("td", _cells(answer, row)) for row in rows]
        table, shown = _table(_row("th", answer.columns), body) if rows else "", len(rows)
    # Without these classes, Jupyter would typeset a key that holds two dollar signs.
    return f'<div class="einlog tex2jax_ignore mathjax_ignore"><p>{escape(_summary(answer, shown))}</p>{table}</div>'


def _row(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _table(head: str, rows: Sequence[str]) -> str:
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"


def _heat_map(columns: Sequence[str], rows: Sequence[Row]) -> str:
    """Blue is above 0 and red below. A cell with no entry is left empty."""
    down, across = (sorted({row[place] for row in rows}) for place in (0, 1))
    if not all(1 < len(keys) <= _WIDEST_MAP for keys in (down, across)) or 4 * len(rows) < len(down) * len(across):
        return ""
    values = {(first, second): value for first, second, value in rows}
    scale = max((abs(value) for value in values.values() if math.isfinite(value)), default=0) or 1

    def cell(first: object, second: object) -> str:
        if (value := values.get((first, second))) is None:
            return "<td></td>"
        strength = 0 if math.isnan(value) else 0.7 * min(1, abs(value) / scale)
        colour = f"rgba({'214,72,57' if value < 0 else '49,130,206'},{strength:.2f})"
        title = escape(f"{_key(first)}, {_key(second)}: {_number(value)}")
        text = _number(value, 3) if len(across) <= _WIDEST_NUMBERED or not math.isfinite(value) else ""
        return f'<td style="background-color:{colour}" title="{title}">{text}</td>'

    head = _row("th", [f"{columns[0]} \\ {columns[1]}", *map(_key, across)])
    return _table(head, [_row("th", [_key(first)]) + "".join(cell(first, s) for s in across) for first in down])
