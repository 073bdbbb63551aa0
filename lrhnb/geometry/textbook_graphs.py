"""Small graphs with one edge whose Ollivier–Ricci curvature can be worked out by hand."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lrhnb.arrays import Floats
from lrhnb.geometry.graph import Graph


@dataclass(frozen=True)
class TextbookGraph:
    """A graph with unit lengths, whose first edge is the one to study."""

    graph: Graph
    positions: Floats  #: (nodes,), complex: where to draw each node
    exact: float  #: the first edge's curvature, from its closed form


def textbook_graphs() -> dict[str, TextbookGraph]:
    """A complete graph, a cycle, a square grid and a tree of degree 3."""
    hexagon, octagon = (
        np.exp(2j * np.pi * (np.arange(n) - 0.5) / n + 0.5j * np.pi) for n in (6, 8)
    )
    lattice = np.array([1, 2, 0, 3] * 3) + 1j * np.repeat([0, -1, 1], 4)
    steps = [(i, j) for i, j in combinations(range(12), 2) if abs(lattice[i] - lattice[j]) == 1]
    tips = np.array([1.9 + 0.6j, 1 + 1.6j])
    half = np.r_[0.5, 1.1 + 0.8j, 1.1 - 0.8j, tips, tips.conj()]
    branches = [(0, 1), (0, 2), (1, 3), (1, 4), (2, 5), (2, 6)]
    tree = [(0, 7), *branches, *((i + 7, j + 7) for i, j in branches)]
    return {
        "complete": TextbookGraph(
            Graph.from_edges(list(combinations(range(6), 2))), -hexagon, 4 / 5
        ),
        "cycle": TextbookGraph(Graph.from_edges([(i, (i + 1) % 8) for i in range(8)]), -octagon, 0),
        "grid": TextbookGraph(Graph.from_edges(steps), lattice, 0),
        "tree": TextbookGraph(Graph.from_edges(tree), np.r_[-half, half], -2 / 3),
    }
