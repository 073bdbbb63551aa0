"""Persistence beside a simplex tree, and the loop test's false alarms and power."""

import gudhi
import numpy as np

from benchmarks.harness import report, report_speedup, seconds
from lrhnb.geometry.homology import barcode, loop_test
from lrhnb.geometry.shapes import circle, hidden, torus

RANKS = np.arange(1.0, 65)
SPECTRA = [RANKS**0, RANKS**-1, RANKS**-4, np.where(RANKS <= 2, 1, 1e-4)]


def simplex_tree(points):
    gudhi.RipsComplex(points=points).create_simplex_tree(2).compute_persistence(2)


def main():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 10))
    ours, theirs = seconds(barcode, points, repeats=5), seconds(simplex_tree, points)
    report_speedup("H⁰ and H¹ of 400 points", ours, theirs, "gudhi's simplex tree", at_least=30)
    # The test is exact at every size, so small clouds buy more trials. With 24 nulls, as with
    # the default 99, p < 0.05 has a chance of 4%.
    alarms = [
        loop_test(rng.normal(size=(100, 64)) * spectrum**0.5, rng, sample=50, nulls=24).p_value
        < 0.05
        for spectrum in SPECTRA
        for _ in range(200)
    ]
    counts = ", ".join(map(str, np.reshape(alarms, (4, -1)).sum(axis=1)))
    detail = f"{counts} of 200 Gaussians each, with flat, 1/rank, 1/rank⁴ and two-spike spectra"
    report("Loop test: false alarms", 100 * np.mean(alarms), "%", at_most=5, detail=detail)
    for shape in (circle, torus):
        clouds = (hidden(shape(1080, rng), 512, 0.1, rng) for _ in range(10))
        found = [loop_test(cloud, rng, nulls=24).p_value < 0.05 for cloud in clouds]
        what = f"Loop test: {shape.__name__} found in 512 dimensions"
        detail = "10 clouds of 1080 points, radius 1, noise SD 0.1 in every dimension"
        report(what, 100 * np.mean(found), "%", at_least=90, detail=detail)


if __name__ == "__main__":
    main()
