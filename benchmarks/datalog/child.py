"""One engine on one case: `python -m benchmarks.datalog.child JSON`. It prints its best time and its count.

Every run reads the inputs again, and Einlog's compiles the program again.
"""

import json
import math
import sys
import time
from pathlib import Path

_SUM_OF_DISTANCES = 12_556_847_369.55


def run_einlog(job):
    import einlog

    inputs = {name: Path(file) for name, file in job["files"].items()}
    answer = einlog.compile(job["source"]).run(inputs, threads=job["threads"]).answers[0]
    return len(answer), lambda: math.fsum(row[-1] for row in answer)


def run_duckdb(job):
    import duckdb

    with duckdb.connect(config={"threads": job["threads"], "temp_directory": job["scratch"]}) as database:
        for name, file in job["files"].items():
            options = "delim = '\t', header = false, quote = '', all_varchar = ?, names = ['c0', 'c1', 'c2'][:?]"
            with open(file, encoding="utf-8") as lines:
                arity = next(lines).count("\t") + 1
            database.execute(f"CREATE TABLE {name} AS FROM read_csv(?, {options})", [file, not job["numbers"], arity])
        return database.execute(job["sql"]).fetchone()[0], None


def run_scipy(job):
    import numpy as np
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    rows = np.loadtxt(job["files"]["Segment"])
    rows = rows[np.argsort(rows[:, 2])]
    ends, firsts = np.unique(np.sort(rows[:, :2].astype(np.int32), axis=1), axis=0, return_index=True)
    size = ends.max() + 1
    roads = csr_array((rows[firsts, 2], (ends[:, 0], ends[:, 1])), shape=(size, size))
    junctions = np.unique(ends)
    distances = dijkstra(roads, directed=False, indices=junctions[junctions % 100 == 0])
    reached = np.isfinite(distances)
    return int(reached.sum()), lambda: distances[reached].sum()


def main(job):
    engine = {"einlog": run_einlog, "duckdb": run_duckdb, "scipy": run_scipy}[job["engine"]]
    if job["engine"] == "duckdb":
        import duckdb  # noqa: F401
    times = []
    while len(times) < job["least"] or (len(times) < job["most"] and sum(times) < 1.5):
        total = None  # The last answer is freed first.
        start = time.perf_counter()
        count, total = engine(job)
        times.append(time.perf_counter() - start)
    if job["distances"] and not math.isclose(total(), _SUM_OF_DISTANCES, rel_tol=1e-9):
        raise SystemExit(f"the distances sum to {total()}, not {_SUM_OF_DISTANCES}")
    print(json.dumps([min(times), count]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
