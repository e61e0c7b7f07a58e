"""Rules on embeddings. A relation is a core with one factor matrix an axis, and answers are approximate."""

from einlog.backends.tucker.backend import TuckerBackend

__all__ = ["TuckerBackend"]
