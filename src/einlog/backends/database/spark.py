"""Spark. Every table is a folder of Parquet files in the work folder, which the cluster shares.

Writing each result out cuts its lineage, which would otherwise grow with every round. It also lets this process count,
measure and stream a table from the files, with no Spark job, even after the session has ended.
"""

from __future__ import annotations

import os
import stat
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from pyarrow import parquet

from einlog.backends.database.dialects import SPARK
from einlog.backends.database.engine import (
    CHUNK_ROWS,
    Columns,
    Engine,
    Stored,
    cannot_write,
    from_arrow,
    make_folder,
    remove_folder,
    to_arrow,
)
from einlog.backends.database.sessions import first_line, is_local, open_session, quietly
from einlog.diagnostics import RunError
from einlog.kernels.context import Settings

_SHARE = "give --work-folder a folder that this machine and every executor see, and can write, at the same path"


class Spark(Engine):
    name = "spark"
    dialect = SPARK

    def __init__(self, settings: Settings) -> None:
        options = dict(settings.backend_options)
        url, parent = options.get("spark"), options.get("work_folder")
        if parent is None and not is_local(url):
            raise RunError("a Spark cluster needs a shared work folder", fix=_SHARE)
        self._folder = make_folder(self, parent)
        if not is_local(url):  # Executors may run as another user, who gets the rights that the work folder gives.
            os.chmod(self._folder, stat.S_IMODE(os.stat(str(parent)).st_mode))
        self._session = open_session(url, settings)
        self._prefix = f"einlog_{uuid.uuid4().hex[:8]}_"
        self._numbers = count()
        self._views: list[str] = []

    def end_run(self) -> None:
        """Leave the session, which may be the caller's, as it was found."""
        super().end_run()
        with quietly(), suppress(Exception):  # A session that has died holds no views.
            while self._views:
                self._session.catalog.dropTempView(self._views.pop())

    def _path(self, name: str) -> Path:
        return Path(self._folder, name)

    def _files(self, name: str) -> list[Path]:
        return sorted(self._path(name).glob("part-*.parquet"))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        try:
            with quietly():
                yield
        except (Py4JError, PySparkException) as error:
            text = str(error)
            if "No space left" in text:
                raise cannot_write(self._folder, "the disk is full") from None
            unshared = any(sign in text for sign in ("PATH_NOT_FOUND", "FILE_NOT_EXIST", "Mkdirs failed"))
            fix = _SHARE if unshared else "see the cluster's logs, or use --backend database"
            raise RunError(f"Spark failed: {first_line(error)}", fix=fix) from None

    def _own(self, name: str, rows: int, schema: Any) -> Stored:
        table = Stored(self, name, rows)
        weakref.finalize(table, remove_folder, str(self._path(name)), os.getpid())
        # A path that is read is a pattern, whose special characters need escaping.
        pattern = "".join("\\" + each if each in "\\*?[]{}" else each for each in self._path(name).as_posix())
        with self._translated():
            self._session.read.schema(schema).parquet(f"file://{pattern}").createOrReplaceTempView(name)
        self._views.append(name)
        return table

    def create(self, query: str) -> Stored:
        from pyspark.sql import Observation, functions

        name = f"{self._prefix}{next(self._numbers)}"
        with self._translated():
            frame, observation = self._session.sql(query), Observation()
            counted = frame.observe(observation, functions.expr("count(1)").alias("rows"))
            counted.write.parquet(f"file://{self._path(name).as_posix()}")
            written, schema = observation.get["rows"], frame.schema
        rows = sum(parquet.read_metadata(file).num_rows for file in self._files(name))
        # An executor that writes to a disk of its own reports success, and its rows would be lost without a word.
        if rows < written:
            raise RunError(f"Spark wrote {written} rows, but only {rows} reached the work folder", fix=_SHARE)
        return self._own(name, rows, schema)

    def upload(self, chunks: Iterable[Columns]) -> Stored:
        name, rows, schema = f"{self._prefix}{next(self._numbers)}", 0, ""
        types = {"i": "BIGINT", "f": "DOUBLE", "O": "STRING"}
        for number, chunk in enumerate(chunks):
            table = to_arrow(chunk)
            try:
                self._path(name).mkdir(exist_ok=True)
                with (self._path(name) / f"part-{number}.parquet").open("wb") as file:
                    parquet.write_table(table, file)
            except OSError as error:
                raise cannot_write(self._folder, error.strerror or str(error)) from None
            rows += table.num_rows
            schema = ", ".join(f"{column} {types[cells.dtype.kind]}" for column, cells in chunk.items())
        return self._own(name, rows, schema)

    def scan(self, table: Stored) -> Iterator[Columns]:
        for path in self._files(table.name):
            with parquet.ParquetFile(path) as file:
                if file.metadata.num_rows:
                    yield from map(from_arrow, file.iter_batches(CHUNK_ROWS))

    def bounds(self, table: Stored, columns: Sequence[str]) -> list[tuple[int, int]]:
        footers = [parquet.read_metadata(file) for file in self._files(table.name)]
        groups = [footer.row_group(number) for footer in footers for number in range(footer.num_row_groups)]
        found = []
        for column in columns:
            position = footers[0].schema.names.index(column)
            summaries = [group.column(position).statistics for group in groups if group.num_rows]
            found.append((min(each.min for each in summaries), max(each.max for each in summaries)))
        return found
