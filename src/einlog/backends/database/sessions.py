"""Starting or joining a Spark session. It lasts as long as the process, since starting one takes seconds."""

from __future__ import annotations

import os
import shutil
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from einlog.backends.database.engine import make_folder
from einlog.diagnostics import RunError, missing_extra
from einlog.kernels.context import Settings

_DEFAULT_PORTS = {"spark": 7077, "sc": 15002}
_SECONDS_TO_CONNECT = 10
_URLS = "give --spark a master, as in spark://host:7077, or a Spark Connect server, as in sc://host:15002"


def is_local(url: str | None) -> bool:
    return url is None or url == "local" or url.startswith(("local[", "local-cluster["))


def first_line(error: Exception) -> str:
    """The cause that Spark gives, without the Java stack."""
    lines = [line.strip(": ") for line in str(error).splitlines() if not line.startswith("An error occurred while")]
    return next(filter(None, lines), type(error).__name__)[:400]


@contextmanager
def quietly() -> Iterator[None]:
    """PySpark warns of pandas versions that it does not know, but no data goes through pandas."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
        yield


@quietly()
def open_session(url: str | None, settings: Settings) -> Any:
    """With no URL, the caller's active session, or else a new one on this machine."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise missing_extra("the Spark backend", "spark") from None

    if url is not None:
        _require_reachable(url)
        if url.startswith("sc://"):
            return _connect(SparkSession.builder, url)
    active = SparkSession.getActiveSession()
    if active is None:
        return _start(SparkSession.builder, url, settings)
    if url is not None and url != (master := active.conf.get("spark.master", None)):
        raise RunError(
            f"this process already has a Spark session on {master}, so it cannot join {url}",
            fix="stop that session, or leave out --spark to use it",
        )
    return active


def _require_reachable(url: str) -> None:
    """Spark itself retries for minutes. Only hosts and ports are shown, since the rest of a URL may hold a token."""
    scheme, _, rest = url.partition("://")
    if scheme not in _DEFAULT_PORTS:
        return
    addresses = rest.partition("/")[0].split(",")
    for address in addresses:
        try:
            parts = urlsplit(f"//{address}")
            if not parts.hostname:
                raise ValueError("it names no host")
            port = parts.port or _DEFAULT_PORTS[scheme]
            socket.create_connection((parts.hostname, port), _SECONDS_TO_CONNECT).close()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
        else:
            return
    raise RunError(f"cannot reach Spark at {scheme}://{','.join(addresses)}: {reason}", fix=_URLS)


def _connect(builder: Any, url: str) -> Any:
    try:
        return builder.remote(url).create()
    except ImportError as error:
        raise RunError(first_line(error), fix='run pip install "pyspark[connect]"') from None
    except Exception as error:
        raise RunError(f"cannot join Spark Connect: {first_line(error)}", fix=_URLS) from None


def _start(builder: Any, url: str | None, settings: Settings) -> Any:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        raise RunError(
            "Spark needs Java, and there is none " + (f"in JAVA_HOME, {home}" if home else "on the PATH"),
            fix="install Java 17 or later and set JAVA_HOME, or use --backend database",
        )
    # Owned by a function, this folder lasts until exit, as the session does.
    scratch = make_folder(_start, dict(settings.backend_options).get("work_folder"))
    options = {
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.warehouse.dir": os.path.join(scratch, "warehouse"),
    }
    if is_local(url):
        options |= {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": f"{max(512, settings.memory // 2**21)}m",
            "spark.local.dir": scratch,
            "spark.sql.shuffle.partitions": str(4 * settings.threads),
            "spark.ui.enabled": "false",
        }
    try:
        return builder.appName("einlog").master(url or f"local[{settings.threads}]").config(map=options).getOrCreate()
    except Exception as error:  # The gateway, Py4J and the JVM each have their own family.
        fix = "check that Java is 17 or later" + ("" if url is None else f", and {_URLS}")
        raise RunError(f"cannot start Spark: {first_line(error)}", fix=fix) from None
