"""The default router against each forced backend. Fails unless it is within 1.25 times the best, or 50 ms, on each.

Each time is the best of a few fresh processes, from compiling the program to counting its answer, so it includes the
start-up of whatever libraries the run loads. A backend that falls well behind the router is cut off.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np

FORCED = ("dense", "sparse", "database")
RATIO, SLACK = 1.25, 0.05
CLOSURE = "Path(x, y) <- Edge(x, y)\nPath(x, z) <- Path(x, y), Edge(y, z)\nPath(x, y)?"
random = np.random.default_rng(0)


def relation(rows, *sizes, values=False):
    import pyarrow as pa

    columns = {f"k{place}": random.integers(0, size, rows) for place, size in enumerate(sizes)}
    return pa.table(columns | ({"value": random.uniform(0.1, 1, rows)} if values else {}))


def array(*shape):
    return random.normal(0, 0.1, shape)


def tree(nodes):
    import pyarrow as pa

    return pa.table({"k0": np.arange(1, nodes) // 3, "k1": np.arange(1, nodes)})


PROGRAMS = {
    "small closure": (CLOSURE, lambda: {"Edge": relation(60, 50, 50)}),
    "closure of a dense graph": (CLOSURE, lambda: {"Edge": relation(40_000, 700, 700)}),
    "closure of a tree": (CLOSURE, lambda: {"Edge": tree(100_000)}),
    "same generation": (
        "Same(x, y) <- Edge(p, x), Edge(p, y), x != y\nSame(x, y) <- Edge(a, x), Same(a, b), Edge(b, y)\nSame(x, y)?",
        lambda: {"Edge": tree(1500)},
    ),
    "triangles": (
        "Triangle(a, b, c) <- Edge(a, b), Edge(b, c), Edge(a, c)\nTriangle(a, b, c)?",
        lambda: {"Edge": relation(100_000, 5000, 5000)},
    ),
    "join with negation": (
        "Suggest(u, i) <- Follows(u, v), Likes(v, i), not Likes(u, i)\nSuggest(u, i)?",
        lambda: {"Follows": relation(300_000, 10**5, 10**5), "Likes": relation(400_000, 10**5, 10**5)},
    ),
    "join and aggregate": (
        "Spent[c] = Placed(c, o) Line[o, p] Stocked(p)\nSpent[c]?",
        lambda: {
            "Placed": relation(500_000, 10**4, 500_000),
            "Line": relation(10**6, 500_000, 10**4, values=True),
            "Stocked": relation(5000, 10**4),
        },
    ),
    "product of half-full relations": (
        "Shared[a, b] = Has(a, f) Has(b, f)\nShared[a, b]?",
        lambda: {"Has": relation(150_000, 600, 400)},
    ),
    "shortest paths": (
        "Dist[0] = 0\nDist[b] min= Dist[a] + Road[a, b]\nDist[b]?",
        lambda: {"Road": relation(400_000, 50_000, 50_000, values=True)},
    ),
    "PageRank": (
        "Out[a] = Edge(a, b)\nRank[b] = 0.15 + 0.85 (Edge(a, b) Rank[a] / Out[a])\nRank[b]?",
        lambda: {"Edge": relation(100_000, 10_000, 10_000)},
    ),
    "perceptron": (
        "H[n, j] = relu(U[j, i] X[n, i])\nY[n, c] = softmax(V[c, j] H[n, j])\nY?",
        lambda: {"X": array(4000, 512), "U": array(1024, 512), "V": array(10, 1024)},
    ),
    "attention": (
        "Att[h, p, q.] = softmax(Q[h, p, d] K[h, q, d])\nOut[h, p, v] = Att[h, p, q] V[h, q, v]\nOut?",
        lambda: {name: array(8, 512, 64) for name in "QKV"},
    ),
    "embedding look-up": (
        "Emb[p, d] = X(p, t) Emb[t, d]\nY[p, c] = softmax(W[c, d] Emb[p, d])\nY?",
        lambda: {"X": relation(20_000, 20_000, 30_000), "Emb": array(30_000, 128), "W": array(16, 128)},
    ),
    "graph network": (
        "M[n, d] = Edge(n, m) X[m, d]\nH[n, e] = relu(W[e, d] M[n, d])\nY[n, e] = Edge(n, m) H[m, e]\nY?",
        lambda: {"Edge": relation(200_000, 20_000, 20_000), "X": array(20_000, 64), "W": array(64, 64)},
    ),
}


def run_here(name, backend, cut_off):
    import einlog

    source, make = PROGRAMS[name]
    inputs = make()
    signal.setitimer(signal.ITIMER_REAL, cut_off)  # Unhandled, the signal ends the process. At 0 there is none.
    start = time.perf_counter()
    try:
        [answer] = einlog.compile(source).run(inputs, backend=backend, memory="4GB").answers
        print(json.dumps([len(answer), time.perf_counter() - start]))
    except einlog.EinlogError as error:
        sys.exit(f"{name} on {backend}: {error.cause}")


def measure(name, backend, cut_off=0.0):
    """The time and the answer's size, or infinity and `None` for a run that fails or is cut off."""
    command = [sys.executable, __file__, "--here", name, backend, str(cut_off)]
    with tempfile.TemporaryDirectory() as scratch:  # A run that is cut off cannot remove its own files.
        run = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": scratch}, check=False)
    return (math.inf, None) if run.returncode else tuple(json.loads(run.stdout)[::-1])


def contest(name, repeats):
    """The best run of the router and of each backend. They take turns, so that all meet the same conditions."""
    runs = {backend: [] for backend in ("auto", *FORCED)}
    for _ in range(repeats):
        runs["auto"].append(measure(name, "auto"))
        if runs["auto"][-1][1] is None:
            sys.exit(f"{name} failed under the router")
        for backend in FORCED:
            runs[backend].append(measure(name, backend, cut_off=2 * runs["auto"][-1][0] + 0.2))
    return [min(found, key=lambda run: run[0]) for found in runs.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the programs with this in their names")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--here", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        return run_here(*arguments.here[:2], float(arguments.here[2]))
    print(f"| Program | Entries | Router, s | {' | '.join(FORCED)} | Router / best |\n|---|" + "---:|" * 6)
    missed = []
    for name in (name for name in PROGRAMS if arguments.only in name):
        (routed, count), *forced = contest(name, arguments.repeats)
        times, counts = zip(*forced, strict=True)
        if set(counts) - {None, count}:
            sys.exit(f"the backends disagree on {name}: {count} entries under the router, and {counts}")
        best = min(times)
        if routed > max(RATIO * best, best + SLACK):
            missed.append(name)
        cells = " | ".join("gave up" if seconds == math.inf else f"{seconds:.3f}" for seconds in times)
        ratio = f"{routed / best:.2f}" if best < math.inf else "under 0.50"
        print(f"| {name} | {count:,} | {routed:.3f} | {cells} | {ratio} |", flush=True)
    return f"the router misses its target on: {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    sys.exit(main())
