"""Factor tables: full arrays of known sizes, read directly or through selectors."""

from einlog.backends.tables.backend import TableBackend
from einlog.backends.tables.pairs import Pair
from einlog.backends.tables.selectors import Selector

__all__ = ["Pair", "Selector", "TableBackend"]
