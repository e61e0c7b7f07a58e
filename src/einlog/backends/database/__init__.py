"""Einsums as SQL: on embedded DuckDB, which spills past memory, and on Spark, past one machine."""

from einlog.backends.database.backend import DatabaseBackend, SparkBackend
from einlog.backends.database.show import show_sql

__all__ = ["DatabaseBackend", "SparkBackend", "show_sql"]
