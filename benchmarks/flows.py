"""32 calls that each wait 100 ms, through `parallel_map` and through a thread pool. Fails at 0.5 s."""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from einlog import flows

CALLS, WAIT, TARGET, REPEATS = 32, 0.1, 0.5, 5


def wait(number):
    time.sleep(WAIT)
    return number


def by_flow(numbers):
    return flows.Runtime(functions={"wait": wait}).run(flows.parallel_map(flows.custom_function("wait")), numbers)


def by_thread_pool(numbers):
    with ThreadPoolExecutor(CALLS) as pool:
        return tuple(pool.map(wait, numbers))


def seconds(run):
    numbers, start = tuple(range(CALLS)), time.perf_counter()
    if run(numbers) != numbers:
        sys.exit(f"{run.__name__} gave a wrong answer")
    return time.perf_counter() - start


if __name__ == "__main__":
    ours, theirs = zip(*((seconds(by_flow), seconds(by_thread_pool)) for _ in range(REPEATS)), strict=True)
    flow, pool = statistics.median(ours), statistics.median(theirs)
    print(f"parallel_map        {flow:.3f} s (slowest of {REPEATS}: {max(ours):.3f} s; target {TARGET} s)")
    print(f"ThreadPoolExecutor  {pool:.3f} s")
    print(f"ratio               {flow / pool:.2f}")
    sys.exit(max(ours) >= TARGET)
