"""Embedded DuckDB. Tables live in memory, and it moves them to the work folder when they outgrow its limit."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import duckdb

from einlog.backends.database.dialects import DUCKDB
from einlog.backends.database.engine import CHUNK_ROWS, Columns, Engine, Stored, cannot_write, make_folder, to_arrow
from einlog.diagnostics import RunError
from einlog.kernels.context import Settings, show_bytes

_SHARE_OF_BUDGET = 0.6
"""The rest is for what DuckDB does not count, and for the chunks on their way in and out."""
_BYTES_A_THREAD = 128 * 10**6
"""With less, its joins and aggregates fail where they should spill."""


class DuckDB(Engine):
    name = "database"
    dialect = DUCKDB

    def __init__(self, settings: Settings) -> None:
        self._folder = make_folder(self, dict(settings.backend_options).get("work_folder"))
        self._limit = max(_BYTES_A_THREAD, int(settings.memory * _SHARE_OF_BUDGET))
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "memory_limit": f"{self._limit}B",
                "preserve_insertion_order": False,
                "temp_directory": os.path.join(self._folder, "spill"),
                "threads": max(1, min(settings.threads, self._limit // _BYTES_A_THREAD)),
            }
        )
        # At exit the latest finalizer runs first, so the files are closed before their folder goes.
        weakref.finalize(self, self._connection.close)
        self._connection.execute("SET enable_progress_bar = false; SET enable_external_access = false")
        self._lock = threading.RLock()
        self._numbers = count()
        self._unused: list[str] = []

    @contextmanager
    def _turn(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """The connection, for one thread at a time, with its failures translated."""
        with self._lock:
            try:
                while self._unused:
                    self._connection.execute(f"DROP TABLE IF EXISTS {self._unused.pop()}")
                yield self._connection
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise self._exhausted(error) from None
            except (RuntimeError, duckdb.InterruptException) as error:
                if "interrupted" not in str(error).lower():
                    raise
                # DuckDB swallows Ctrl-C and raises this in its place, with its other threads still at work.
                self._connection.interrupt()
                raise KeyboardInterrupt from None

    def _exhausted(self, error: Exception) -> RunError:
        reason = str(error).partition("\n")[0]
        if isinstance(error, duckdb.IOException):
            return cannot_write(self._folder, reason.rpartition(": ")[2])
        if "offload" in reason:
            return cannot_write(self._folder, "the disk is full")
        return RunError(
            f"the database cannot do this in {show_bytes(self._limit)} of memory, even by spilling",
            fix="raise --memory, or lower --threads",
        )

    def _own(self, name: str, rows: int) -> Stored:
        table = Stored(self, name, rows)
        # The collector may run in the middle of a statement, so the table is dropped before the next one.
        weakref.finalize(table, self._unused.append, name)
        return table

    def create(self, query: str) -> Stored:
        name = f"t{next(self._numbers)}"
        with self._turn() as connection:
            [(rows,)] = connection.execute(f"CREATE TABLE {name} AS {query}").fetchall()
        return self._own(name, rows)

    def upload(self, chunks: Iterable[Columns]) -> Stored:
        name, rows = f"t{next(self._numbers)}", 0
        statement = f"CREATE TABLE {name} AS"
        for chunk in map(to_arrow, chunks):
            with self._turn() as connection:
                connection.register("arriving", chunk)
                connection.execute(f"{statement} SELECT * FROM arriving")
                connection.unregister("arriving")
            statement, rows = f"INSERT INTO {name}", rows + chunk.num_rows
        return self._own(name, rows)

    def scan(self, table: Stored) -> Iterator[Columns]:
        # No row is ever deleted, so row ids have no gaps. Paging by them leaves no cursor open between chunks.
        for start in range(0, table.rows, CHUNK_ROWS):
            stop = min(start + CHUNK_ROWS, table.rows)
            with self._turn() as connection:
                query = f"SELECT * FROM {table.name} WHERE rowid >= {start} AND rowid < {stop}"
                chunk: Columns = connection.execute(query).fetchnumpy()
            assert all(len(column) == stop - start for column in chunk.values())
            yield chunk

    def bounds(self, table: Stored, columns: Sequence[str]) -> list[tuple[int, int]]:
        extremes = ", ".join(f"min({column}), max({column})" for column in columns)
        with self._turn() as connection:
            [row] = connection.execute(f"SELECT {extremes} FROM {table.name}").fetchall()
        return list(zip(row[::2], row[1::2], strict=True))
