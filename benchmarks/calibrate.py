"""Measure the cost model's constants, and print them as they stand in plan/route.py and backends/database/costs.py.

It times single einsums of many shapes on each backend, and fits the constants by least squares on the logarithm
of the time. Times are CPU seconds on one thread, so other work on the machine disturbs them little.
"""

import os

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))

import subprocess
import sys
import time
from dataclasses import fields
from itertools import product

import numpy as np
from scipy.optimize import least_squares

from einlog.backends.database.costs import Rates
from einlog.backends.registry import Backends
from einlog.data.dictionaries import Positions
from einlog.data.tensors import Dense, Exchange
from einlog.ir.axes import Axis
from einlog.ir.expressions import Read
from einlog.ir.graph import TensorType
from einlog.ir.nodes import Einsum
from einlog.ir.semirings import BOOLEAN, MIN_SUM, SUM_PRODUCT
from einlog.kernels.arrays import NumpyLibrary
from einlog.kernels.context import Context, Settings
from einlog.plan.estimate import work_of

SETTINGS, BACKENDS = Settings(threads=1, memory=4 * 10**9), Backends()
JOINING = ("facts", "rows", "products")
UNITS = {"sparse": ("calls", "entries", *JOINING), "dense": ("calls", "entries", "cells", "matrix", "elementwise")}
random = np.random.default_rng(0)
i, j, k = (Axis(number, domain=name) for number, name in enumerate("ijk"))


def matrix(size, entries, boolean):
    cells = np.unique(random.integers(0, size * size, entries))
    return Exchange.of(np.divmod(random.permutation(cells), size), None if boolean else random.random(len(cells)))


def probes():
    """Two operands, the output's axes and a semiring: from tiny to large, and from almost empty to half full."""
    small = ((30, 3), (300, 3), (100, 50), (200, 120))
    for size, degree in (*small, (1000, 10), (1000, 40), (3000, 3), (20_000, 5), (100_000, 2)):
        for semiring, output in product((BOOLEAN, SUM_PRODUCT, MIN_SUM), ((i, k), (i,))):
            yield *(matrix(size, size * degree, semiring == BOOLEAN) for _ in range(2)), output, semiring
        for width in (2, 32, 256) if size < 10**5 else (4,):
            block = Dense(random.random((size, width)), (size, width))
            yield matrix(size, size * degree, True), block, (i, k), SUM_PRODUCT


def fresh(tensor):
    """A copy with no indexes, which no backend has seen."""
    return (
        Exchange.of(tensor.codes, tensor.values) if isinstance(tensor, Exchange) else Dense(tensor.values, tensor.shape)
    )


def timed(name, left, right, output, semiring):
    """A probe's node and statistics, its result, and its least time of two; or None if the backend should not try."""
    boolean, statistics = right.statistics().boolean, {0: left.statistics(), 1: right.statistics()}
    node = Einsum(2, output, semiring, (Read(0, (i, j)), Read(1, (j, k))))
    sizes = {"i": statistics[0].shape[0], "j": max(statistics[0].shape[1], statistics[1].shape[0])}
    domains = {axis: Positions(axis, size) for axis, size in (sizes | {"k": statistics[1].shape[1]}).items()}
    types = {
        0: TensorType(("i", "j"), statistics[0].boolean),
        1: TensorType(("j", "k"), boolean),
        2: TensorType(tuple(axis.domain for axis in output), boolean),
    }
    context, backend, times = Context(domains, {}, NumpyLibrary(), SETTINGS, types=types), BACKENDS[name], []
    grid = statistics[0].cells * (statistics[1].shape[1] if k in output else 1)
    if name == "dense" and (statistics[0].cells > 10**7 or grid > (10**8 if semiring == MIN_SUM else 3 * 10**9)):
        return None
    kernel = backend.prepare(node)
    with context.cleanup:
        for _ in range(2):
            registers, start = {0: fresh(left), 1: fresh(right)}, time.process_time()
            result = kernel(registers, context)
            times.append(time.process_time() - start)
    return node, statistics | {2: result.statistics()}, result, min(times)


def fit(name, features, seconds):
    relative = np.array(features) / np.array(seconds)[:, None]
    scales = np.maximum(relative.max(0), 1e-300)
    found = least_squares(lambda x: np.log(relative / scales @ x), np.ones(len(scales)), bounds=(0, np.inf))
    constants = np.round(found.x, 6) / scales
    errors = np.exp(np.abs(np.log(relative @ constants)))
    typical, worst = np.median(errors), errors.max()
    print(f"# {name}: {len(seconds)} probes, off by a factor of {typical:.2f} at the median, {worst:.1f} at worst")
    return [float(f"{constant:.2g}") for constant in constants]


def show_prices(name, units, prices):
    print(f'"{name}": Work({", ".join(f"{unit}={price}" for unit, price in zip(units, prices, strict=True))}),')


def start_up():
    script = """if True:
        import time, einlog
        program, times = einlog.compile("B(x) <- A(x, y)"), []
        for backend in ("sparse", "database"):
            start = time.process_time()
            program.run({"A": [(1, 2)]}, backend=backend)
            times.append(time.process_time() - start)
        print(times[1])
    """
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(2))


def main():
    cases = list(probes())
    for name, units in UNITS.items():
        runs = list(filter(None, (timed(name, *case) for case in cases)))
        features = [[getattr(work_of(node, statistics), unit) for unit in units] for node, statistics, _, _ in runs]
        show_prices(name, units, fit(name, features, [run[-1] for run in runs]))

    runs = [timed("database", *case) for case in cases]
    # The cost is linear in the rates, so a rate of 1 with the others 0 gives that rate's feature.
    names = ("statement", "upload", "produce")
    units = [Rates(**{field.name: float(field.name == name) for field in fields(Rates)}) for name in names]
    features = [
        [unit.cost(node, statistics, "database", started=True) for unit in units]
        + [getattr(work_of(node, statistics), unit) for unit in JOINING]
        for node, statistics, _, _ in runs
    ]
    statement, entry, produce, *joining = fit("database", features, [run[-1] for run in runs])
    show_prices("database", JOINING, joining)

    largest = max((run[2] for run in runs if run[2].home == "database"), key=lambda result: result.count())
    start = time.process_time()
    form = largest.exchange()
    download = (time.process_time() - start) / form.rows
    print(f"DOWNLOAD = {download:.2g}")
    produce += download  # Whoever reads the result will have to fetch it.
    start = time.process_time()
    largest.parts[0].engine.upload([{"k0": form.codes[0], "k1": form.codes[1]}])
    upload = min(entry, (time.process_time() - start) / form.rows)  # Each probe both uploads and reads its entries.
    rates = {"start": start_up(), "statement": statement, "upload": upload, "read": entry - upload, "produce": produce}
    print(f"DUCKDB_RATES = Rates({', '.join(f'{name}={rate:.2g}' for name, rate in rates.items())})")


if __name__ == "__main__":
    main()
