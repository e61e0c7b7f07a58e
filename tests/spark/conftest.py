"""One real cluster for all these tests: a master, and two executors in JVMs of their own, all on loopback."""

import os
import socket
import time

import pytest

CLUSTER = "local-cluster[2,1,1024]"


@pytest.fixture(scope="session")
def connect_port():
    """Where the cluster's driver serves Spark Connect."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, connect_port):
    """The options of a run on the cluster, which the backend itself starts."""
    pyspark = pytest.importorskip("pyspark")
    from einlog.backends.database.sessions import open_session
    from einlog.kernels.context import Settings

    # The workers of a local cluster write their logs under SPARK_HOME.
    home = tmp_path_factory.mktemp("home")
    for name in ("bin", "jars", "python"):
        os.symlink(os.path.join(os.path.dirname(pyspark.__file__), name), home / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv(
            "PYSPARK_SUBMIT_ARGS",
            "--conf spark.plugins=org.apache.spark.sql.connect.SparkConnectPlugin "
            "--conf spark.connect.grpc.binding.address=127.0.0.1 "
            f"--conf spark.connect.grpc.binding.port={connect_port} pyspark-shell",
        )
        session = open_session(CLUSTER, Settings(threads=1, memory=2**31))
        tracker, deadline = session.sparkContext._jsc.sc().statusTracker(), time.monotonic() + 180
        while len(tracker.getExecutorInfos()) < 3:  # The driver counts as one.
            assert time.monotonic() < deadline, "the two executors did not start"
            time.sleep(0.2)
        yield {"spark": CLUSTER, "work_folder": str(tmp_path_factory.mktemp("it's [a] 100% {work} folder"))}
        session.stop()
