"""Over 100M sparse rows, computed and written to Parquet under --memory 1GB. Fails if the process reaches 1.5 GB.

Keys are scattered at random over two million, and each row of the result holds about a hundred of them, so bit rows
cannot compress it. The file is checked against a count and a checksum that are worked out without the rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

BUDGET, LIMIT, FAN = "1GB", 1.5e9, 10
PROGRAMS = {
    "join": "Result(x, w) <- Edge(x, y), Edge(y, z), Edge(z, w)",
    "fixpoint": "Result(x, y) <- Edge(x, y)\nResult(x, z) <- Result(x, y), Edge(y, z)",
}
FILES = '\nEdge(x, y) = "edges.parquet"\n"result.parquet" = Result(x, y)\n'


def layered_graph(sources):
    """Each source points at one hub, each hub at FAN branches of its own, and each branch at FAN leaves."""
    random, hubs = np.random.default_rng(0), sources // 100
    sizes = np.array([sources, hubs, hubs * FAN, hubs * FAN * FAN])
    source, hub, branch, leaf = np.split(random.permutation(sizes.sum()), np.cumsum(sizes)[:-1])
    tails = np.concatenate([source, hub.repeat(FAN), branch.repeat(FAN)])
    return tails, np.concatenate([random.choice(hub, sources), branch, leaf]), int(sizes.sum())


def expected(case, tails, heads, nodes):
    """The number of rows, and the sum of (x + 1)(y + 1) over them modulo 2^64. No two paths have the same ends."""
    keys = np.arange(1, nodes + 1, dtype=np.uint64)
    ends, totals = np.stack([np.ones_like(keys), keys], 1), []
    for _ in range(3):
        ends, shorter = np.zeros_like(ends), ends
        np.add.at(ends, tails, shorter[heads])
        totals.append((int(ends[:, 0].sum()), int((keys * ends[:, 1]).sum())))
    counts, sums = zip(*(totals[-1:] if case == "join" else totals), strict=True)
    return sum(counts), sum(sums) % 2**64


def written(path):
    rows = checksum = 0
    for batch in parquet.ParquetFile(path).iter_batches(1 << 20):
        x, y = (column.to_numpy().astype(np.uint64) + 1 for column in batch.columns)
        rows, checksum = rows + len(x), checksum + int((x * y).sum())
    return rows, checksum % 2**64


def peak_bytes(command):
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=PROGRAMS, action="append")
    parser.add_argument("--sources", type=int, default=1_000_000, help="the result has about 100 rows for each")
    arguments, options = parser.parse_known_args()  # The rest, such as --backend, goes to `einlog run`.
    tails, heads, nodes = layered_graph(arguments.sources)
    print("| Program | Rows | Budget | Peak memory |\n|---|---:|---:|---:|")
    worst = 0
    for case in arguments.case or PROGRAMS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            parquet.write_table(pa.table({"x": tails, "y": heads}), folder / "edges.parquet")
            (folder / "program.tl").write_text(PROGRAMS[case] + FILES)
            einlog = [sys.executable, "-c", "from einlog.cli import main; main()"]
            peak = peak_bytes([*einlog, "run", str(folder / "program.tl"), "--memory", BUDGET, *options])
            rows, checksum = written(folder / "result.parquet")
        if (rows, checksum) != expected(case, tails, heads, nodes):
            sys.exit(f"{case} wrote the wrong rows")
        print(f"| {case} | {rows:,} | {BUDGET} | {peak / 1e9:.2f} GB |", flush=True)
        worst = max(worst, peak)
    return worst >= LIMIT


if __name__ == "__main__":
    sys.exit(main())
