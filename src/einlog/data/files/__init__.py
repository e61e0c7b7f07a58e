"""Reading and writing data files. The extension gives the format, and each format's module loads only when used."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from einlog.data.atomic import replacing
from einlog.data.columns import Listing
from einlog.data.files.request import Form, Request, parse_options
from einlog.data.text import require_file
from einlog.diagnostics import DataError

__all__ = ["holds_array", "read_file", "write_array", "write_file"]

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t", "": "\t"}
_ARRAYS = (".npy", ".safetensors")
_DATABASES = (".db", ".duckdb", ".sqlite", ".sqlite3")
_PICKING = frozenset({"columns", "missing"})
_CELLS = _PICKING | {"header", "skip", "decimal", "comments", "strings"}
_READ_OPTIONS = {
    **dict.fromkeys(_SEPARATORS, _CELLS | {"separator", "quotes", "encoding", "spreadsheet"}),
    **dict.fromkeys(_DATABASES, _PICKING | {"name"}),
    ".facts": _PICKING | {"header", "skip", "separator", "encoding", "strings"},
    ".xlsx": _CELLS | {"sheet"},
    ".parquet": _PICKING,
    ".jsonl": _PICKING | {"encoding"},
    ".npy": frozenset(),
    ".safetensors": frozenset({"name"}),
}
_WRITE_OPTIONS = {
    **dict.fromkeys(
        (".csv", ".tsv"), ("header", "separator", "decimal", "quotes", "missing", "spreadsheet", "strings")
    ),
    ".facts": ("header", "separator", "strings"),
    ".parquet": (),
    ".jsonl": (),
}
_TEXTS = (*_SEPARATORS, ".facts", ".jsonl")


def _extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def holds_array(path: Path) -> bool:
    """Whether the file's format is one for arrays, and not for rows."""
    return _extension(path) in _ARRAYS


def read_file(
    path: Path,
    *,
    form: Form,
    arity: int,
    boolean: bool,
    variables: Sequence[str | None] = (),
    options: Mapping[str, object] = {},
) -> Listing | NDArray[Any]:
    """The entries in a file, for a tensor with `arity` indices: a listing of rows, or an array."""
    extension = _extension(path)
    if extension not in _READ_OPTIONS:
        require_file(path)
        known = ", ".join(sorted(filter(None, _READ_OPTIONS)))
        raise DataError(f"{path} has an extension that Einlog does not read", fix=f"use one of {known}")
    allowed = _READ_OPTIONS[extension] - ({"missing"} if form == "grid" else set())
    if extension == ".facts":
        options = {"missing": "keep", **options}
    parsed = parse_options(options, allowed, f"reading {path.name}")
    request = Request(str(path), arity, boolean, variables, parsed, form)
    _check_form(extension, request)
    return _read(path, extension, request)


def _check_form(extension: str, request: Request) -> None:
    form = request.form
    if form == "tensor" and extension not in _ARRAYS:
        raise DataError(f"tensor(...) reads .safetensors and .npy, not {request.origin}", fix="use table or grid")
    if form == "table" and extension in _ARRAYS and not request.boolean:
        raise DataError(f"{request.origin} holds an array, not a table", fix="give just the file's name")
    if form == "grid" and extension not in _ARRAYS:
        if request.boolean:
            raise DataError(f"a relation cannot be read from the grid {request.origin}", fix="use [...] in the head")
        if extension not in (*_SEPARATORS, ".xlsx"):
            raise DataError(f"a grid cannot be read from {request.origin}", fix="use table(...), or save it as .npy")
    if request.width == 0 and extension not in (".facts", *_ARRAYS):
        raise DataError(f"a relation with no indices cannot be read from {request.origin}", fix="give it its indices")


def _read(path: Path, extension: str, request: Request) -> Listing | NDArray[Any]:
    if extension == ".txt" and request.boolean and request.form == "auto":
        from einlog.data.files.words import read_words

        return read_words(path, request)
    if extension in _SEPARATORS or extension == ".facts":
        from einlog.data.files.delimited import read_delimited, read_facts

        usual = _SEPARATORS.get(extension)
        return read_delimited(path, usual, request) if usual else read_facts(path, request)
    if extension in _ARRAYS:
        from einlog.data.files.arrays import read_npy, read_safetensors

        return (read_npy if extension == ".npy" else read_safetensors)(path, request)
    if extension == ".xlsx":
        from einlog.data.files.sheets import read_sheet

        return read_sheet(path, request)
    from einlog.data.files.stores import read_database, read_json_lines, read_parquet

    return {".parquet": read_parquet, ".jsonl": read_json_lines}.get(extension, read_database)(path, request)


def write_file(
    path: Path, names: Sequence[str], chunks: Iterable[Sequence[NDArray[Any]]], options: Mapping[str, object] = {}
) -> None:
    """Write rows, replacing the file only once all are written. A chunk has one array for each of `names`."""
    from einlog.data.files import writers

    extension, packed = _extension(path), path.suffix.lower() == ".gz"
    if extension not in _WRITE_OPTIONS or (packed and extension not in _TEXTS):
        known = ", ".join([*_WRITE_OPTIONS, *_ARRAYS])
        raise DataError(f"{path} has an extension that Einlog does not write", fix=f"use one of {known}")
    if not names:
        raise DataError(f"a relation with no indices has no columns to write to {path}", fix="query it instead")
    parsed = parse_options(options, _WRITE_OPTIONS[extension], f"writing {path.name}")
    if parsed.quotes is False:
        raise DataError(f"{path} cannot be written with quotes=false", fix="write .facts, which has no quoting")
    with replacing(path) as temporary, ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(temporary.open("wb"))
        if packed:
            import gzip

            file = cast("IO[bytes]", stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        try:
            if extension == ".parquet":
                writers.write_parquet(file, names, chunks)
            elif extension == ".jsonl":
                writers.write_json_lines(file, names, chunks)
            elif extension == ".facts":
                writers.write_facts(file, names, chunks, parsed)
            else:
                writers.write_delimited(file, names, chunks, _SEPARATORS[extension], parsed)
        except UnicodeEncodeError:
            raise DataError(f"cannot write {path}: a key is not valid Unicode") from None


def write_array(path: Path, name: str, array: NDArray[Any]) -> None:
    """Write an array as .npy, or as the tensor `name` of a .safetensors file."""
    if path.suffix.lower() not in _ARRAYS:
        raise DataError(f"an array cannot be written to {path}", fix="use .npy or .safetensors")
    with replacing(path) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, array, allow_pickle=False)
        else:
            from safetensors.numpy import save

            file.write(save({name: np.asarray(array, order="C")}))
