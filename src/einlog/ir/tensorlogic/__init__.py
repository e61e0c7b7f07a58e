"""Reading the JSON graphs of the Rust tensorlogic project."""

from __future__ import annotations

from typing import Any

from einlog.diagnostics import DataError
from einlog.ir.graph import EinsumGraph
from einlog.ir.tensorlogic.document import Unreadable, read_document
from einlog.ir.tensorlogic.lowering import lower

__all__ = ["read_tensorlogic"]


def read_tensorlogic(document: dict[str, Any], file: str) -> EinsumGraph:
    """The graph in a parsed document. Each tensor that no node computes is a real input, named up to its `[`."""
    try:
        return lower(read_document(document))
    except Unreadable as problem:
        raise DataError(f"{file} cannot be read as a tensorlogic graph: {problem.cause}", fix=problem.fix) from None
