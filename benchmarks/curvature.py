"""Ollivier–Ricci curvature beside GraphRicciCurvature, on the same graphs.

That library pins an old SciPy, so it runs in an interpreter of its own: install it in a separate
environment and set LRHNB_GRAPHRICCI_PYTHON to that environment's python.
"""

import os
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from numba import config

from benchmarks.harness import report, report_speedup, seconds
from lrhnb.geometry.curvature import ollivier
from lrhnb.geometry.curvature_field import CurvatureField
from lrhnb.geometry.graph import neighbour_graph

INTERPRETER = "LRHNB_GRAPHRICCI_PYTHON"
BASELINE = """
import sys, time
import networkx as nx, numpy as np
from GraphRicciCurvature.OllivierRicci import OllivierRicci
given = np.load(sys.argv[1])
edges = list(map(tuple, given["edges"].tolist()))
graph = nx.Graph()
graph.add_weighted_edges_from((*edge, length) for edge, length in zip(edges, given["lengths"]))
start = time.perf_counter()
solver = OllivierRicci(graph, alpha=0, method="OTD", exp_power=0, proc=2)
found = solver.compute_ricci_curvature_edges(edges)
np.savez(sys.argv[1], seconds=time.perf_counter() - start, values=[found[edge] for edge in edges])
"""


def cloud(rows, decay):
    """Variances fall as rank^−decay. A steep spectrum makes hubs, and so larger problems."""
    return np.random.default_rng(0).normal(size=(rows, 512)) * np.arange(1, 513) ** (-decay / 2)


def baseline(graph):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.npz"
        np.savez(path, edges=graph.edges, lengths=graph.lengths)
        command = [os.environ[INTERPRETER], "-c", BASELINE, path]
        subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "2"})
        with np.load(path) as found:
            return float(found["seconds"]), found["values"]


def compare(rows, decay, at_least):
    graph = neighbour_graph(cloud(rows, decay))
    what = f"Curvature, {rows:,} points, spectrum rank^−{decay}, {len(graph.edges):,} edges"
    tracemalloc.start()
    values = ollivier(graph)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ours = seconds(ollivier, graph, repeats=3)
    report(f"{what}: memory", peak / len(values) / 1e3, " kB an edge")
    if INTERPRETER not in os.environ:
        report(what, ours, " s", detail=f"no comparison, since {INTERPRETER} is not set")
        return
    theirs, expected = baseline(graph)
    name = f"GraphRicciCurvature on 2 processes (our threads: {config.NUMBA_NUM_THREADS})"
    report_speedup(what, ours, theirs, name, at_least)
    report(f"{what}: largest difference", np.abs(values - expected).max(), at_most=1e-9)


def main():
    compare(1080, 0, at_least=4)
    compare(1080, 1, at_least=4)
    compare(10_800, 0, at_least=15)
    anchors, queries = np.split(cloud(3500, 0.5), [3000])
    field = CurvatureField.fit(anchors)
    one_by_one = seconds(lambda: [field(query) for query in queries], repeats=3)
    report("Curvature of one query, 3000 anchors", 1e3 * one_by_one / 500, " ms", at_most=1)


if __name__ == "__main__":
    main()
