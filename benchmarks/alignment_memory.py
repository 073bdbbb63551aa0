"""Peak memory of the alignment at ten times the paper's rows and at its host's width."""

from time import perf_counter

import numpy as np

from benchmarks.alignment import planted_pair
from benchmarks.harness import in_new_process, report
from lrhnb.geometry.fibre import fibre_product, printed_recipe


def align(rows, width):
    rng = np.random.default_rng(42)
    host, guest = planted_pair(rng, rows, (width, width), 300)
    start = perf_counter()
    fibre = fibre_product(host, guest, rng)
    printed_recipe(host, guest)
    return len(fibre.kept), perf_counter() - start


def main():
    (kept, duration), peak = in_new_process(align, 10_800, 5120)
    detail = f"five folds, the refit and the paper's recipe in {duration:.0f} s; {kept} kept"
    report("Alignment of 10,800 × 5120, peak memory", peak, " GB", at_most=8, detail=detail)


if __name__ == "__main__":
    main()
