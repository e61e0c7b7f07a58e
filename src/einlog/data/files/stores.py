"""Files whose columns have types: Parquet, JSON Lines, SQLite and DuckDB."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from einlog.data.columns import Listing
from einlog.data.files.cells import from_rows, from_values
from einlog.data.files.request import Request
from einlog.data.text import read_utf8, require_file
from einlog.diagnostics import DataError, did_you_mean


def choose(wanted: str | None, names: Sequence[str], noun: str, origin: str, option: str = "name") -> str:
    """One of a file's tables, sheets or tensors. A file with just one needs no name."""
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is not None:
        found = [wanted] if wanted in names else [name for name in names if name.casefold() == wanted.casefold()]
        if len(found) == 1:
            return found[0]
    if not names:
        raise DataError(f"{origin} has no {noun}s")
    listed = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
    if wanted is None:
        raise DataError(f"{origin} has several {noun}s: {listed}", fix=f'choose one, as in {option}="{names[0]}"')
    raise DataError(f"{origin} has no {noun} {wanted!r}; it has {listed}", fix=did_you_mean(wanted, names))


def read_parquet(path: Path, request: Request) -> Listing:
    require_file(path)
    import pyarrow as pa
    from pyarrow import parquet

    from einlog.data.files.arrow import data_columns, from_picked

    try:
        with parquet.ParquetFile(pa.OSFile(str(path))) as file:
            names = [file.schema_arrow.names[position] for position in data_columns(file.schema_arrow)]
            wanted = [names[position] for position in request.pick(names, len(names))]
            if any(names.count(name) > 1 for name in wanted):
                raise DataError(f"{path} has several columns of one name", fix="rename all but one")
            # Older releases of PyArrow cannot read a file that has no row group.
            table = file.read(list(dict.fromkeys(wanted))) if file.num_row_groups else file.schema_arrow.empty_table()
            table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{path} is not a readable Parquet file: {error}") from None
    return from_picked(table, [table.column_names.index(name) for name in wanted], replace(request, unit="row"))


def read_json_lines(path: Path, request: Request) -> Listing:
    """Each line is an object, an array, or a lone key."""
    import json

    rows: list[Any] = []
    lines = []
    for line, text in enumerate(read_utf8(path, request.options.encoding).splitlines(), 1):
        if text.strip():
            try:
                rows.append(json.loads(text.decode()))
            except (ValueError, RecursionError) as error:
                cause = f"this is not JSON: {getattr(error, 'msg', error)}"
                raise request.fault(line, cause, "write one whole object or array on each line") from None
            lines.append(line)
    objects = [isinstance(row, dict) for row in rows]
    if not any(objects):
        return from_rows([row if isinstance(row, list) else [row] for row in rows], None, lines.__getitem__, request)
    if not all(objects):
        raise request.fault(lines[objects.index(False)], "this is not an object, as other lines are")
    names = list(dict.fromkeys(name for row in rows for name in row))
    labels = [names[position] for position in request.pick(names, len(names))]
    if not (request.options.columns or request.is_named_by(names)):
        for row, line in zip(rows, lines, strict=True):
            if len(row) == len(names) and list(row) != names:
                fix = "name the variables after the fields, or list the fields with columns=[...]"
                raise request.fault(line, "the fields change order, so their order cannot say which is which", fix)
    columns = [[row.get(label) for row in rows] for label in labels]
    return from_values(columns, labels, len(rows), lines.__getitem__, request)


def read_database(path: Path, request: Request) -> Listing:
    """Both engines use the extension .db, so the file's first bytes say whose it is."""
    require_file(path)
    with path.open("rb") as file:
        start = file.read(16)
    request = replace(request, unit="row")
    if start == b"SQLite format 3\0":
        return _read_sqlite(path, request)
    if start[8:12] == b"DUCK":
        return _read_duckdb(path, request)
    raise DataError(f"{path} is neither a SQLite nor a DuckDB database")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _read_sqlite(path: Path, request: Request) -> Listing:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            listed = database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name")
            tables = [name for (name,) in listed if not name.startswith("sqlite_")]
            table = choose(request.options.name, tables, "table", request.origin)
            cursor = database.execute(f"SELECT * FROM {_quoted(table)}")
            names, rows = [column[0] for column in cursor.description], cursor.fetchall()
    except sqlite3.Error as error:
        raise DataError(f"cannot read {path}: {error}") from None
    return from_rows(rows, names, (1).__add__, replace(request, origin=f"{request.origin}, table {table}"))


def _read_duckdb(path: Path, request: Request) -> Listing:
    import duckdb
    import pyarrow as pa

    from einlog.data.files.arrow import from_table

    # A view in the file must not reach other files or the network, and nothing may spill beside it.
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
    }
    try:
        with duckdb.connect(config=config) as database:
            literal = os.path.abspath(path).replace("'", "''")
            database.execute(f"ATTACH '{literal}' AS source (TYPE duckdb, READ_ONLY)")
            database.execute("USE source; SET enable_external_access = false")
            listed = database.execute(
                "SELECT table_catalog, table_schema, table_name FROM information_schema.tables ORDER BY ALL"
            ).fetchall()
            tables = {parts[2] if parts[1] == "main" else f"{parts[1]}.{parts[2]}": parts for parts in listed}
            name = choose(request.options.name, list(tables), "table", request.origin)
            table = pa.table(database.sql(f"SELECT * FROM {'.'.join(map(_quoted, tables[name]))}"))
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        fix = "close the connection that is writing to it" if "conflict" in str(error).lower() else None
        raise DataError(f"cannot read {path}: {str(error).splitlines()[0]}", fix=fix) from None
    return from_table(table, replace(request, origin=f"{request.origin}, table {name}"))
