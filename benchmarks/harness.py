"""What every benchmark shares: timing, peak memory and one line of output for each target.

A benchmark is a module with a `main()`, run as `python -m benchmarks.<name>`.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def seconds(function, *arguments, repeats=1):
    """The best wall-clock time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def _with_peak(function, arguments):
    result = function(*arguments)
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_new_process(function, *arguments):
    """A module-level function's result, and the peak memory in GB of a process that ran only it."""
    with ProcessPoolExecutor(1, mp_context=get_context("forkserver")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def report(what, value, unit="", *, at_least=None, at_most=None, detail=""):
    """Print one row of a Markdown table: what, measured, target, whether it is met, detail."""
    bounds = [
        (sign, bound) for sign, bound in (("≥", at_least), ("≤", at_most)) if bound is not None
    ]
    target = ", ".join(f"{sign} {bound:g}{unit}" for sign, bound in bounds)
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    outcome = ("met" if met else "MISSED") if bounds else ""
    print(f"| {what} | {value:.3g}{unit} | {target} | {outcome} | {detail} |", flush=True)


def report_speedup(what, ours, baseline, baseline_name, at_least=None):
    """Report how many times faster we are, from two times in seconds taken in this run."""
    detail = f"{ours:.3g} s against {baseline:.3g} s for {baseline_name}"
    report(what, baseline / ours, "×", at_least=at_least, detail=detail)
