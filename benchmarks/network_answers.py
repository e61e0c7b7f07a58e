"""Check exact inference against every reference answer in ../shared/data/networks, and print Markdown.

    python benchmarks/network_answers.py [NAME...]

Each model runs in a process of its own, under a budget of 4 GB, so that its peak memory is its own too.
"""

import json
import math
import re
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from einlog.graphical import load_network
from einlog.kernels.context import OverBudget

NETWORKS = Path(__file__).resolve().parents[2] / "shared" / "data" / "networks"
BUDGET = 4 * 10**9


def check_posterior(path):
    """The references are exact, so the logarithm and every probability must be within 1e-7."""
    expected = json.loads(path.read_text())
    posterior = load_network(NETWORKS / "bif" / f"{path.stem}.bif.gz", memory=BUDGET).infer(expected["evidence"])
    error = max(
        abs(posterior.marginals[variable][state] - p)
        for variable, states in expected["marginals"].items()
        for state, p in states.items()
    )
    log_error = abs(posterior.log_evidence - expected["log_evidence"])
    return error, log_error, max(error, log_error) <= 1e-7


def check_uai(path):
    """The competition's answers have six significant digits, and their logarithms are to base 10."""
    stem = str(path).removesuffix(".gz")
    posterior = load_network(path, memory=BUDGET).infer(f"{stem}.evid")
    found = [number for states in posterior.marginals.values() for number in (len(states), *states.values())]
    expected = map(float, Path(f"{stem}.MAR").read_text().split()[2:])
    error = max(abs(a - b) for a, b in zip(found, expected, strict=True))
    log_total = float(Path(f"{stem}.PR").read_text().split()[1])
    log_error = abs(posterior.log_evidence / math.log(10) - log_total)
    return error, log_error, error <= 1e-6 and log_error <= 5e-6 * max(1, abs(log_total))


def row(check, path):
    try:
        error, log_error, matches = check(path)
        cells = f"{error:.0e} | {log_error:.0e} | {'matches' if matches else 'DIFFERS'}"
    except OverBudget as refusal:
        cells = f"| | too large: {re.search('needs [^,]+', refusal.cause)[0]}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"| {path.name.split('.')[0]} | {cells} | {peak / 1e6:,.0f} MB{' OVER' * (peak > BUDGET)} |"


def main(names):
    jobs = [(check_posterior, path) for path in sorted(NETWORKS.glob("posteriors/*.json"))]
    jobs += [(check_uai, path) for path in sorted(NETWORKS.glob("uai/*.uai.gz"))]
    if not jobs:
        sys.exit(f"needs {NETWORKS}")
    print("| Model | Largest error of a marginal | Error of the logarithm | Outcome | Peak memory |")
    print("|---|---:|---:|---|---:|")
    failed = False
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for check, path in jobs:
            if not names or path.name.startswith(tuple(names)):
                print(line := pool.submit(row, check, path).result(), flush=True)
                failed |= "DIFFERS" in line or "OVER" in line
    sys.exit(failed)


if __name__ == "__main__":
    main(sys.argv[1:])
