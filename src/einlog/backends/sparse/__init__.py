"""Joins and fixpoints in memory: NumPy for small work, and a tuned path for large."""

from einlog.backends.sparse.backend import SparseBackend

__all__ = ["SparseBackend"]
