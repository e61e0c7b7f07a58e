"""Writes a generated graph: `python -m benchmarks.datalog.datasets NAME DATA_FOLDER FILE`."""

import sys
from pathlib import Path

import numpy as np


def edges(name, data):
    random = np.random.default_rng(0)
    match name.split():
        case ["strings"]:
            numbers = np.loadtxt(data / "graphs/p2p-Gnutella04.tsv", np.int64).tolist()
            return [[f"host-{key * 7919 % 10007}-{key}.example" for key in row] for row in numbers]
        case ["skewed"]:
            return np.unique(random.permutation(20_000)[(random.random((30_000, 2)) ** 4 * 20_000).astype(int)], axis=0)
        case ["hubs"]:
            # Every pairwise plan joins the 20,000 edges into a hub with the 20,000 out of it.
            rim, hub = np.arange(1, 20_001), np.zeros(20_000, np.int64)
            return np.concatenate([np.c_[rim, hub], np.c_[hub, rim], np.c_[rim[:-1], rim[1:]]])
        case ["chain"]:
            return np.c_[np.arange(100_000), np.arange(100_000) + 1]
        case ["fork"]:
            return np.c_[np.maximum(np.arange(200_000) - 1, 0), np.arange(200_000) + 1]
        case ["ten", file]:
            graph = np.loadtxt(data / file, np.int64)
            return np.concatenate([graph + copy * (graph.max() + 1) for copy in range(10)])
    raise ValueError(f"no data set is named {name}")


if __name__ == "__main__":
    name, data, file = sys.argv[1:]
    Path(file).write_text("".join(f"{source}\t{target}\n" for source, target in edges(name, Path(data))))
