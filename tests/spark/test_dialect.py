"""Spark's SQL means what DuckDB's does."""

import pytest
from database.engine_cases import *  # noqa: F403
from database.engine_cases import Bench

from einlog.backends.database import SparkBackend


@pytest.fixture
def bench(cluster):
    bench = Bench(SparkBackend(), **cluster)
    with bench.context.cleanup:
        yield bench
