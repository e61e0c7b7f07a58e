"""Reading a table's first rows as a person would: title, comments, header, and whether it is a table or a grid."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from einlog.data.files.decimals import is_number
from einlog.data.files.records import Record
from einlog.data.files.request import Request, fold, is_stock, plural
from einlog.diagnostics import DataError, EinlogWarning

SAMPLE = 64
"""How many rows decide the layout."""

NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "?"})

_HEADER_WORDS = re.compile(
    r"(source|target|src|dst|dest|destination|origin|from|to|start|end|head|relation|tail|subject|predicate|object"
    r"|parent|child|node|vertex|id|key|name|label|class|category|type|user|item|person|row|col|column|index"
    r"|value|weight|score|count|amount|cost|length|distance|rating|probability)(node)?(id|name)?[0-9]?|[xyz]"
)


@dataclass(frozen=True, slots=True)
class Layout:
    """The rows from `first` on have `margin` empty cells, then `width` cells, of which `picked` are read."""

    first: Record | None
    width: int
    picked: Sequence[int]
    names: Sequence[str] | None = None
    margin: int = 0
    grid: bool = False

    @property
    def labels(self) -> list[str]:
        return [(self.names[position] if self.names else "") or str(position + 1) for position in self.picked]


def usual_width(sample: Sequence[Record]) -> int:
    """The commonest number of cells in a row; of several, the greatest."""
    counts = Counter(len(record.cells) for record in sample)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def is_comment(record: Record, width: int, request: Request) -> bool:
    """Keys such as #fff exist, so a row that has all its cells is never taken for a comment without being asked."""
    if not record.hashed or request.options.comments is not None:
        return record.hashed and bool(request.options.comments)
    spaced, cells = re.match(r"#+ ", record.cells[0]), _filled(record.cells)
    if not spaced:
        return cells == 1 < width and len(record.cells) == 1
    if cells != width or width == 1:
        return True
    fix = "add comments=true if lines that start with # are comments, or comments=false if they are rows"
    raise request.fault(record.line, "this line could be a comment or a row", fix)


def find_layout(sample: Sequence[Record], request: Request) -> Layout:
    """The layout of the table that starts with these records."""
    rows = _without_comments(sample, request)
    if not rows:
        return Layout(None, request.width, range(request.width), grid=request.form == "grid")
    margin = min(sum(1 for _ in takewhile(lambda cell: not cell, row.cells)) for row in rows)
    margin = max(0, min(margin, usual_width(rows) - request.width))
    if any(isinstance(column, int) for column in request.options.columns or ()):
        margin = 0  # Positions count the empty columns too.
    rows = [row._replace(cells=row.cells[margin:]) for row in rows]
    header = _find_header(rows, request)
    if header is None:
        names, width = None, _width(rows, request)
    else:
        names, rows = rows[header].cells[: _filled(rows[header].cells)], rows[header + 1 :]
        width = len(names)
    first = rows[0] if rows else None
    if not _is_grid(rows, names, width, request):
        return Layout(first, width, request.pick(names, width), names, margin)
    picked = [request.position(column, names, width) for column in request.options.columns or ()]
    return Layout(first, width, picked or range(width), names, margin, grid=True)


def _filled(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return next((position for position in range(len(cells), 0, -1) if cells[position - 1]), 0)


def _width(rows: Sequence[Record], request: Request) -> int:
    """The width of a table with no header. Where rows differ, those that fit the tensor are the right ones."""
    widths = [min(len(row.cells), max(_filled(row.cells), request.width * request.boolean, 1)) for row in rows]
    counts = Counter(widths)
    if request.form != "grid" and not request.options.columns and request.width in counts:
        return request.width
    return max(counts, key=lambda width: (counts[width], width))


def _without_comments(sample: Sequence[Record], request: Request) -> list[Record]:
    plain = [record for record in sample if not record.hashed]
    width = _width(plain, request) if plain else request.width
    top = list(takewhile(lambda record: record.hashed, sample))
    if top and request.options.comments is None:
        # The block of comments on top may end in a header, as with NumPy's and SNAP's files.
        last = top[-1]
        if len(last.cells) == width and request.is_named_by(last.cells):
            return [last, *(record for record in sample[len(top) :] if not is_comment(record, width, request))]
        if find_named_header(plain, request) is not None:
            sample = sample[len(top) :]
            top = []
        remarks = list(takewhile(lambda record: re.fullmatch(r"#+( .*)?", record.cells[0]), top))
        if any(len(record.cells) != width for record in remarks) or (plain and all(map(is_number, plain[-1].cells))):
            sample = sample[len(remarks) :]
    return [record for record in sample if not is_comment(record, width, request)]


def _past_title(rows: Sequence[Record]) -> int:
    """The position of the first row that is as full as the table's rows are."""
    # The first cell always counts, since the header of row numbers is empty.
    fullness = [len(row.cells) - row.cells[1:].count("") for row in rows]
    counts = Counter(fullness)
    usual = max(counts, key=lambda cells: (counts[cells], cells))
    return next(position for position, cells in enumerate(fullness) if cells >= min(usual, max(2, usual - 1)))


def find_named_header(rows: Sequence[Record], request: Request) -> int | None:
    """The position of a row that names the wanted columns and has at most a title above it."""
    wanted = [fold(column) for column in request.options.columns or () if isinstance(column, str)]
    for position, row in enumerate(rows[:12]):
        if set(wanted) <= set(map(fold, row.cells)) if wanted else request.is_named_by(row.cells):
            above = rows[:position]
            if all(_filled(title.cells) < _filled(row.cells) for title in above):
                return position
            if wanted or request.options.header or above[-1].line < row.line - 1:
                raise request.fault(
                    row.line,
                    "this looks like the header, but there are rows above it",
                    f"add skip={row.line - 1} if they are a title, or header=false if all are rows",
                )
    return None


def _find_header(rows: Sequence[Record], request: Request) -> int | None:
    options = request.options
    if options.header is False:
        return None
    stated = options.header or any(isinstance(column, str) for column in options.columns or ())
    named = find_named_header(rows, request)
    position = _past_title(rows) if named is None else named
    row, below = rows[position], rows[position + 1 :]
    if stated:
        if named is None and position and rows[position - 1].line == row.line - 1:
            fix = f"add skip={row.line - 1} to confirm it"
            _warn(row, f"this row ({_shown(row)}) is read as the header, and those above as a title", fix, request)
        return position
    names = row.cells[: _filled(row.cells)]
    recurs = not set(filter(None, names)).isdisjoint(cell for other in below for cell in other.cells)
    if named is None:
        return position if not recurs and _looks_like_header(row, names, below, request) else None
    if recurs and not set(request.variables) <= set(names):
        raise _header_or_row(row, request)
    if recurs or (not set(request.variables) <= set(names) and _are_letters([names, *(r.cells for r in below)])):
        _warn_of_header(row, request)
    return position


def _looks_like_header(row: Record, names: list[str], below: Sequence[Record], request: Request) -> bool:
    """Two signs of a header settle it, one strong sign earns a warning, and one weak sign is refused."""
    labels = names[1:] if len(names) > 1 and not names[0] else names
    if not labels or not all(re.match(r"[#_ ]*[^\W\d]", label) and not is_number(label) for label in labels):
        return False
    if labels[-1].casefold() in NO_VALUE:
        return False
    full = [other.cells for other in below if len(other.cells) >= len(names)]
    columns = [[cell for cell in column if cell] for column in zip(*full, strict=False)][: len(names)]
    numeric = [bool(column) and all(map(is_number, column)) for column in columns]
    variables = {fold(variable) for variable in request.variables if variable}
    known = [fold(label) in variables or bool(_HEADER_WORDS.fullmatch(fold(label))) for label in labels]
    telling = any(is_known and len(label) > 1 for is_known, label in zip(known, labels, strict=True))
    if (any(numeric) and (telling or all(known))) or sum(numeric) >= 2:
        return True
    if all(known) or (any(numeric) and (all(numeric) or (numeric[-1] and not request.boolean))):
        _warn_of_header(row, request)
        return True
    if _are_variables(row, labels, full, request):
        _warn_of_header(row, request)
        return True
    if any(numeric) or any(len(label) > 2 and fold(label) in variables for label in labels):
        raise _header_or_row(row, request)
    return False


def _are_letters(rows: Sequence[Sequence[str]]) -> bool:
    return all(len(cell) == 1 and cell.isalpha() for cells in rows for cell in cells)


def _are_variables(row: Record, labels: list[str], below: Sequence[Sequence[str]], request: Request) -> bool:
    """Whether a row is like the header that Einlog writes, the variables of some head, and unlike the rows below."""
    if len(set(labels)) < len(labels) or not all(label.isidentifier() and label[0].islower() for label in labels):
        return False
    if is_stock(labels):
        return True
    cells = [cell for other in below for cell in other if cell]
    if not cells:
        return False
    if not any(cell[0].islower() for cell in cells):
        return _are_letters([labels]) or (len(labels) > 1 and all(cell[0].isupper() for cell in cells))
    if not _are_letters([labels]):
        return False
    if all(len(cell) > 1 for cell in cells):
        return True
    if min(labels) > max(cells):  # Keys that are letters tend to start from a.
        raise _header_or_row(row, request)
    return False


def _shown(row: Record) -> str:
    return ", ".join(row.cells)[:80]


def _header_or_row(row: Record, request: Request) -> DataError:
    fix = "read it with table(..., header=true) or table(..., header=false)"
    return request.fault(row.line, f"the first row ({_shown(row)}) could be a header or data", fix)


def _warn_of_header(row: Record, request: Request) -> None:
    fix = "add header=true to confirm it, or header=false if the row is data"
    _warn(row, f"the first row ({_shown(row)}) is read as a header", fix, request)


def _warn(row: Record, cause: str, fix: str, request: Request) -> None:
    warnings.warn(EinlogWarning(f"{request.origin}, {request.unit} {row.line}: {cause}", fix=fix), stacklevel=2)


def _is_grid(rows: Sequence[Record], names: Sequence[str] | None, width: int, request: Request) -> bool:
    if request.form != "auto" or request.boolean:
        return request.form == "grid"
    if request.arity > 2 or not rows or request.options.columns or (names and request.is_named_by(names)):
        return False
    if request.arity == 0:
        return True
    if width != request.width:
        return width == 1 or any(map(is_number, rows[0].cells[:1]))
    keys = [cell for row in rows for cell in row.cells[: request.arity]]
    if not all(map(is_number, keys)) or (request.arity == 1 and len(rows) > 1):
        return False
    if not all(key.lstrip("+-").isdigit() for key in keys):
        return True
    if names and fold(names[-1]) in ("value", "weight"):
        return False
    raise DataError(
        f"{request.origin} could be a table, with {plural(request.arity, 'key')} and a value in each row, "
        "or a grid of numbers",
        fix=f'write table("{request.origin}") or grid("{request.origin}")',
    )
