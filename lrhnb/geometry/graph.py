"""Weighted graphs, and the nearest-neighbour graph of a cloud."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.geometry.checks import as_cloud

MAX_POINTS = 100_000
MAX_NEIGHBOURS = 64
#: Points closer than this share of the cloud's typical norm are one point. It is a little more
#: than the rounding by which two float32 passes over the same text differ.
DUPLICATE = 1e-5


@dataclass(frozen=True)
class Graph:
    """An undirected graph on nodes 0 to `size` − 1. Make one with `Graph.from_edges`."""

    size: int
    edges: Ints  #: (edges, 2), each once, the lower node first
    lengths: Floats  #: (edges,), positive

    @classmethod
    def from_edges(cls, edges: ArrayLike, lengths: ArrayLike | None = None) -> "Graph":
        """Check a list of node pairs and their lengths (1 by default), keeping their order."""
        pairs = np.asarray(edges)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu" or not pairs.size:
            raise LrhnbError("Give the edges as integers of shape (edges, 2), at least one edge.")
        pairs = np.sort(pairs, axis=1).astype(np.int64)
        if pairs.max() >= MAX_POINTS:
            raise LrhnbError(f"A graph may have {MAX_POINTS:,} nodes at most. Take a subgraph.")
        nodes = np.unique(pairs)
        if nodes[0] != 0 or nodes[-1] != len(nodes) - 1:
            raise LrhnbError("Number the nodes 0, 1, 2, ... and leave out those with no edge.")
        if (pairs[:, 0] == pairs[:, 1]).any() or len(np.unique(pairs, axis=0)) < len(pairs):
            raise LrhnbError("List each edge once, in one direction, and join no node to itself.")
        lengths = np.ones(len(pairs)) if lengths is None else np.asarray(lengths, dtype=float)
        if lengths.shape != (len(pairs),) or not (np.isfinite(lengths) & (lengths > 0)).all():
            raise LrhnbError("Give one finite, positive length for each edge.")
        return cls(len(nodes), pairs, lengths)

    def adjacency(self) -> csr_array:
        """The symmetric sparse matrix of lengths."""
        i, j = self.edges.T
        entries = np.tile(self.lengths, 2), (np.r_[i, j], np.r_[j, i])
        return csr_array(entries, shape=(self.size, self.size))

    def degrees(self) -> Ints:
        """The number of neighbours of each node."""
        return np.bincount(self.edges.ravel(), minlength=self.size)

    def components(self) -> int:
        """The number of connected pieces."""
        return int(connected_components(self.adjacency(), directed=False)[0])

    def node_means(self, on_edges: Floats) -> Floats:
        """The mean of a quantity over the edges at each node."""
        return np.bincount(self.edges.ravel(), np.repeat(on_edges, 2)) / self.degrees()


@dataclass(frozen=True)
class NeighbourGraph(Graph):
    """The graph of a cloud. Its nodes are the distinct points: duplicates share a node."""

    nearest: Ints  #: (nodes, k), the k nearest nodes of each node
    row_of_node: Ints  #: (nodes,), the first row of the cloud at each node
    node_of_row: Ints  #: (rows,)


def unit_rows(points: Floats) -> Floats:
    """Each row divided by its norm."""
    norms = np.linalg.norm(points, axis=1, keepdims=True)
    if not norms.all():
        raise LrhnbError(
            f"Row {np.argmin(norms)} is zero, so it has no direction. "
            "Remove it, or pass normalise=False."
        )
    return points / norms


def duplicate_distance(points: Floats) -> float:
    """The distance within which two points of this cloud count as one."""
    return DUPLICATE * float(np.linalg.norm(points - points.mean(axis=0)) / np.sqrt(len(points)))


def neighbour_graph(points: ArrayLike, k: int = 10, *, normalise: bool = True) -> NeighbourGraph:
    """Join two points when either is among the other's k nearest, at their Euclidean distance.

    `points` is (rows, features). With `normalise`, each row is first scaled to unit length, so
    that only directions count.
    """
    cloud = as_cloud(points)
    if len(cloud) > MAX_POINTS:
        raise LrhnbError(f"{len(cloud):,} points exceed the limit of {MAX_POINTS:,}. Subsample.")
    if not 1 <= k <= MAX_NEIGHBOURS:
        raise LrhnbError(f"k is {k}. Choose from 1 to {MAX_NEIGHBOURS} neighbours.")
    if normalise:
        cloud = unit_rows(cloud)
    # Rounding in the mean must not pass for spread when all the points are equal.
    cloud = cloud - cloud[0]
    tolerance = duplicate_distance(cloud)
    row_of_node = node_of_row = np.arange(len(cloud))
    while True:
        size = len(row_of_node)
        if size <= k:
            raise LrhnbError(
                f"k = {k} neighbours need more than {k} distinct points, and there are "
                f"{size} at most. Lower k or add points."
            )
        distinct = cloud[row_of_node]
        nearest = NearestNeighbors(n_neighbors=k).fit(distinct).kneighbors(return_distance=False)
        edges, lengths = _symmetric_edges(distinct, nearest)
        coincide = lengths <= tolerance
        if not coincide.any():
            return NeighbourGraph(size, edges, lengths, nearest, row_of_node, node_of_row)
        links = Graph(size, edges[coincide], np.ones(coincide.sum()))
        group = connected_components(links.adjacency())[1]
        row_of_node = row_of_node[np.unique(group, return_index=True)[1]]
        node_of_row = group[node_of_row]


def _symmetric_edges(points: Floats, nearest: Ints) -> tuple[Ints, Floats]:
    size = len(points)
    own = np.arange(size)[:, None]
    keys = np.unique(np.minimum(own, nearest) * size + np.maximum(own, nearest))
    edges = np.column_stack(np.divmod(keys, size))
    # The search's distances come from inner products, which lose the digits of short edges.
    batches = np.array_split(edges, len(edges) // 64 + 1)
    steps = (points[batch[:, 0]] - points[batch[:, 1]] for batch in batches)
    return edges, np.sqrt(np.concatenate([np.vecdot(step, step) for step in steps]))
