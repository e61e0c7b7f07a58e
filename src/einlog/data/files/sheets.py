"""Reading a sheet of an .xlsx workbook as the text that its cells hold."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import openpyxl
from numpy.typing import NDArray

from einlog.data.columns import Listing
from einlog.data.files.dates import spelt
from einlog.data.files.delimited import take_sample
from einlog.data.files.layout import find_layout
from einlog.data.files.records import PADDING, Record
from einlog.data.files.request import Request
from einlog.data.files.stores import choose
from einlog.data.files.tables import collect, finish
from einlog.data.text import read_bytes
from einlog.diagnostics import DataError, EinlogError


def read_sheet(path: Path, request: Request) -> Listing | NDArray[Any]:
    data = read_bytes(path)
    request = replace(request, unit="row")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions that it skips.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            names = [sheet.title for sheet in book.worksheets]
            if request.options.sheet is None:
                names = [name for name in names if next(_records(book[name], request), None)] or names[:1]
            name = choose(request.options.sheet, names, "sheet", request.origin, "sheet")
            request = replace(request, origin=f"{request.origin}, sheet {name}")
            if request.options.decimal is None and _has_fractions(book[name]):
                # Stored numbers become text below, and a cell of text such as 1,5 must not turn their 1.234 into 1234.
                request = replace(request, options=replace(request.options, decimal="."))
            records = list(_records(book[name], request))
            _check_formulas(openpyxl.load_workbook(io.BytesIO(data), read_only=True)[name], book[name], request)
    except (EinlogError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise DataError(f"{path} is not a readable workbook: {error}", fix="save it again as .xlsx") from None
    width = max((len(record.cells) for record in records), default=0)
    records = [record._replace(cells=record.cells + [""] * (width - len(record.cells))) for record in records]
    layout = find_layout(take_sample(iter(records)), request)
    body = [record for record in records if layout.first and record.line >= layout.first.line]
    return finish(collect(body, layout, request), layout, request)


def _records(sheet: Any, request: Request) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some writers state too small a size, which would cut rows off.
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = [_text(cell, request.options.decimal or ".") for cell in row]
        while cells and not cells[-1] and row[len(cells) - 1].data_type != "e":  # A row of errors is not blank.
            cells.pop()
        if cells and line > request.options.skip:
            yield Record(line, 0, cells, cells[0].startswith("#"))


def _has_fractions(sheet: Any) -> bool:
    sheet.reset_dimensions()
    rows = sheet.iter_rows(values_only=True)
    return any(isinstance(value, float) and not value.is_integer() for row in rows for value in row)


def _check_formulas(formulas: Any, results: Any, request: Request) -> None:
    """A formula has no stored result until a spreadsheet saves it, and must not pass for an empty cell."""
    formulas.reset_dimensions()
    for line, (written, stored) in enumerate(zip(formulas.iter_rows(), results.iter_rows(), strict=True), 1):
        for formula, result in zip(written, stored, strict=True):
            if formula.data_type == "f" and result.value is None and result.data_type == "n":
                fix = "open the workbook in a spreadsheet and save it"
                raise request.fault(line, f"the formula in {formula.coordinate} was never calculated", fix)


def _text(cell: Any, mark: str) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # An error such as #N/A is a missing value.
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, float):
        return repr(value).replace(".", mark)
    if isinstance(value, int) and re.fullmatch(r"00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # The sheet shows 007.
    return str(spelt(value)).strip(PADDING)
