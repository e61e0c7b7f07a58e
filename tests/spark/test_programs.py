"""Whole programs on a cluster of two executors get the sparse backend's answers, and failures are clear."""

import gc
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import einlog

random = np.random.default_rng(0)
NAMES = ["'; DROP TABLE x; --", "${env:HOME}", *(f"n{number}" for number in range(22))]
ROADS = [(NAMES[a], NAMES[b], float(length)) for a, b, length in random.integers(0, 24, (90, 3))]
EDGES = [road[:2] for road in ROADS]
TWO_STEPS = "Edge(A, B), Edge(B, C)\nTwo(x, z) <- Edge(x, y), Edge(y, z)\nTwo(x, z)?"
ON_SPARK = [sys.executable, "-c", "from einlog.cli import main; main()", "run", "p.tl", "--backend", "spark"]
PROGRAMS = {
    "recursion": ("Path(x, y) <- Edge(x, y)\nPath(x, z) <- Path(x, y), Path(y, z)\nPath(x, y)?", {"Edge": EDGES}),
    "negation": ("Far(x, z) <- Edge(x, y), Edge(y, z), not Edge(x, z), x != z\nFar(x, z)?", {"Edge": EDGES}),
    "weighted join": ("Two[a, c] = Road[a, b] Road[b, c]\nTwo?", {"Road": ROADS}),
    "shortest path": ('Dist["n0"] = 0\nDist[b] min= Dist[a] + Road[a, b]\nDist?', {"Road": ROADS}),
    "hybrid step": (
        "Emb[p, d] = X(p, t) Table[t, d]\nEmb?",
        {"X": [(0, 1), (0, 2), (1, 2)], "Table": np.arange(12.0).reshape(4, 3)},
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_cluster_agrees_with_the_sparse_backend(cluster, name):
    (source, inputs), steps = PROGRAMS[name], []
    program = einlog.compile(source)
    [expected] = program.run(inputs, backend="sparse").answers
    [found] = program.run(inputs, backend="spark", trace=steps.append, **cluster).answers
    assert len(expected) > 5
    assert list(found) == list(expected)
    assert any(" on spark " in step and "JOIN" in step for step in steps)
    assert not any("moved to" in step for step in steps)


def test_a_result_stays_in_parquet_until_it_is_dropped(cluster, tmp_path):
    source, inputs = PROGRAMS["negation"]
    result = einlog.compile(source).run(inputs, backend="spark", **cluster | {"work_folder": str(tmp_path)})
    assert list(tmp_path.glob("*/*/part-*.parquet"))
    del result
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_spark_connect(cluster, connect_port, tmp_path):
    pytest.importorskip("grpc")
    (tmp_path / "p.tl").write_text(TWO_STEPS)
    options = ["--spark", f"sc://127.0.0.1:{connect_port}", "--work-folder", str(tmp_path), "--format", "json"]
    run = subprocess.run([*ON_SPARK, *options], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (0, "")
    assert json.loads(run.stdout)["rows"] == [["A", "C"]]
    assert [path.name for path in tmp_path.iterdir()] == ["p.tl"]


def test_an_unreachable_master_is_an_error(tmp_path):
    pytest.importorskip("pyspark")
    source, inputs = PROGRAMS["negation"]
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unlistening.getsockname())
        for url in (f"spark://{address}", f"sc://{address}/;token=secret"):
            with pytest.raises(einlog.EinlogError, match=f"cannot reach Spark at .*{address}") as raised:
                einlog.compile(source).run(inputs, backend="spark", spark=url, work_folder=str(tmp_path))
            assert "secret" not in str(raised.value)
        with pytest.raises(einlog.EinlogError, match="shared work folder"):
            einlog.compile(source).run(inputs, backend="spark", spark=url)


def test_no_java_is_an_error(tmp_path):
    pytest.importorskip("pyspark")
    (tmp_path / "p.tl").write_text(TWO_STEPS)
    environment = os.environ | {"JAVA_HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    run = subprocess.run(ON_SPARK, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "Spark needs Java" in run.stderr
    assert "Traceback" not in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["p.tl"]


def test_a_parquet_input_goes_straight_to_the_cluster(cluster, tmp_path):
    parquet.write_table(pa.table({"x": ["A", "B", "B"], "y": ["B", "C", "C"]}), tmp_path / "edges.parquet")
    (tmp_path / "p.tl").write_text(TWO_STEPS.replace("Edge(A, B), Edge(B, C)", 'Edge(x, y) = "edges.parquet"'))
    assert list(einlog.load(tmp_path / "p.tl").run(backend="spark", **cluster).answers[0]) == [("A", "C")]
