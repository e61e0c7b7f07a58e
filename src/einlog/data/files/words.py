"""A .txt file as the relation (position, word)."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from einlog.data.columns import Column, Listing
from einlog.data.files.cells import encode, normalised
from einlog.data.files.request import Request
from einlog.data.text import read_utf8
from einlog.diagnostics import DataError


def read_words(path: Path, request: Request) -> Listing:
    text = read_utf8(path, request.options.encoding).decode()
    if request.arity != 2:
        raise DataError(
            f"a .txt file reads as the relation (position, word), but {request.needs}",
            fix=f'give the relation two indices, or read rows with table("{path.name}")',
        )
    words = text.split()
    columns = (Column(np.arange(len(words), dtype=np.int64)), normalised(encode(words, untyped=True)))
    return Listing(request.origin, len(words), columns)
