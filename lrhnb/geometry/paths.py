"""Shortest paths between a few nearby nodes, without the table of all pairs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import config, njit
from scipy.sparse import csr_array

from lrhnb.arrays import Floats, Ints


def in_threads(work: Callable[[range], None], count: int) -> None:
    """Share the indices below `count` among threads, as many as NUMBA_NUM_THREADS and at most 4.

    The solvers release the interpreter's lock so briefly that more threads would only queue for it.
    """
    threads = min(config.NUMBA_NUM_THREADS, 4)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, (range(first, count, threads) for first in range(threads))))


def distance_blocks(adjacency: csr_array, sources: csr_array, targets: csr_array) -> list[Floats]:
    """For each row, the matrix of path lengths from its sources to its targets.

    `sources` and `targets` are sparse (problems, nodes) matrices, of which only the positions
    count. Each node is searched from once, whatever the number of problems that it is in, and
    only as far as its targets lie.
    """
    heights, widths = np.diff(sources.indptr), np.diff(targets.indptr)
    problem = np.repeat(np.arange(len(heights)), heights)
    ends = np.cumsum(widths[problem], dtype=np.int64)
    by_node = np.argsort(sources.indices, kind="stable")
    distances = np.empty(ends[-1] if len(ends) else 0)
    arguments = (
        adjacency.indptr.astype(np.uint32),
        adjacency.indices.astype(np.uint32),
        adjacency.data,
        np.minimum.reduceat(adjacency.data, adjacency.indptr[:-1]),
        np.searchsorted(sources.indices[by_node], np.arange(adjacency.shape[0] + 1)),
        targets.indptr[problem[by_node]].astype(np.uint32),
        targets.indptr[problem[by_node] + 1].astype(np.uint32),
        (ends - widths[problem])[by_node],
        targets.indices.astype(np.uint32),
        distances,
    )
    in_threads(lambda nodes: _search(np.array(nodes, int), *arguments), adjacency.shape[0])
    stops = np.cumsum(heights * widths, dtype=np.int64).tolist()
    return [
        distances[stop - height * width : stop].reshape(height, width)
        for stop, height, width in zip(stops, heights.tolist(), widths.tolist(), strict=True)
    ]


@njit(cache=True, nogil=True)
def _search(
    sources: Ints,
    first_edge: Ints,
    neighbour: Ints,
    length: Floats,
    shortest_edge: Floats,
    first_request: Ints,
    target_start: Ints,
    target_stop: Ints,
    write_at: Ints,
    target: Ints,
    out: Floats,
) -> None:
    """Bellman–Ford from each node, one hop a round. A request is one row of one block.

    Edges of a neighbour graph have similar lengths, so nodes are seldom visited twice, and rounds
    beat Dijkstra's heap. A better path to a target must end with one of its edges, so a node
    farther than `distance[target] − shortest_edge[target]` for every target leads nowhere.
    """
    size = len(shortest_edge)
    distance = np.empty(size)
    queued = np.zeros(size, np.bool_)
    frontier, following = np.empty(size + 1, np.uint32), np.empty(size + 1, np.uint32)
    for source in sources:
        requests = range(first_request[source], first_request[source + 1])
        if len(requests) == 0:
            continue
        distance[:] = np.inf
        distance[source] = 0.0
        frontier[0], count, reach = source, 1, np.inf
        while count:
            found = 0
            for node in frontier[:count]:
                queued[node] = False
                here = distance[node]
                if here >= reach:
                    continue
                for edge in range(first_edge[node], first_edge[node + 1]):
                    # Written without branches, which would be mispredicted half of the time.
                    other, offer = neighbour[edge], here + length[edge]
                    new = (offer < distance[other]) & (not queued[other])
                    distance[other] = min(offer, distance[other])
                    queued[other] |= new
                    following[found] = other
                    found += new
            frontier, following, count = following, frontier, found
            reach = 0.0
            for request in requests:
                for node in target[target_start[request] : target_stop[request]]:
                    reach = max(reach, distance[node] - shortest_edge[node])
                if reach == np.inf:
                    break
        for request in requests:
            for column, node in enumerate(target[target_start[request] : target_stop[request]]):
                out[write_at[request] + column] = distance[node]
