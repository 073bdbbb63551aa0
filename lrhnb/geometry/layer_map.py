"""Every layer of one model against every layer of another, with the search paid for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.geometry.checks import as_cloud, as_pair, assign_folds, distinct_rows, related_rows
from lrhnb.geometry.pca import standardised
from lrhnb.geometry.similarity import Calibrated, kernel
from lrhnb.progress import track

#: One (rows, width) array for each layer. A three-dimensional array will do.
Layers: TypeAlias = Sequence[Floats] | Floats

#: The limit on rows² × (host layers + guest layers): 4 GB of kernels.
MAX_ENTRIES = 1_000_000_000
# Cells gathered at a time, so that they are multiplied while still in the processor's cache.
_BLOCK = 4096


@dataclass(frozen=True)
class LayerMap:
    """`values` (host layers, guest layers), and `null`, the same map for each random pairing."""

    values: Floats
    null: Floats

    @property
    def best(self) -> tuple[int, int]:
        """The host and guest layers of the largest value."""
        host, guest = np.unravel_index(self.values.argmax(), self.values.shape)
        return int(host), int(guest)

    @property
    def maximum(self) -> Calibrated:
        """The largest value, against the largest value of each null map."""
        return Calibrated(float(self.values.max()), self.null.max(axis=(1, 2)))

    @property
    def p_values(self) -> Floats:
        """Each value against the null maxima, which controls the error rate of the whole map."""
        maxima = self.maximum.null
        return np.array([[Calibrated(x, maxima).p_value for x in row] for row in self.values])


@dataclass(frozen=True)
class LayerChoice:
    """The `layers` that were best on one half of the rows, and the map of the other half."""

    layers: tuple[int, int]
    held_out: Floats

    @property
    def score(self) -> float:
        """The chosen layers' value on the rows that did not choose them."""
        return float(self.held_out[self.layers])


def layer_map(
    host: Layers,
    guest: Layers,
    rng: np.random.Generator,
    measure: str = "cka_debiased",
    *,
    permutations: int = 199,
    neighbours: int = 10,
    standardise: bool = False,
) -> LayerMap:
    """One of `KERNEL_MEASURES` for every pair of layers, with one permutation across them all.

    Each layer's kernel is made once, in float32. A permutation only reorders its cells, so a
    whole null map is one matrix product. A repeated pair counts once.
    """
    if permutations < 1:
        raise LrhnbError(f"A null needs at least one permutation, not {permutations}.")
    rows = distinct_rows(*_deepest(host, guest))
    orders = [np.arange(len(rows)), *(rng.permutation(len(rows)) for _ in range(permutations))]
    maps = _maps(host, guest, rows, orders, measure, neighbours, standardise)
    return LayerMap(maps[0], maps[1:])


def choose_layers(
    host: Layers,
    guest: Layers,
    rng: np.random.Generator,
    measure: str = "cka_debiased",
    *,
    neighbours: int = 10,
    standardise: bool = False,
) -> LayerChoice:
    """Search for the most similar layers on a random half of the rows, and score on the rest."""
    deepest = _deepest(host, guest)
    rows = distinct_rows(*deepest)
    half = assign_folds(related_rows(*deepest)[rows], 2, rng)
    search, held_out = (
        _maps(host, guest, part, [np.arange(len(part))], measure, neighbours, standardise)
        for part in (rows[half == 0], rows[half == 1])
    )
    return LayerChoice(LayerMap(search[0], search[1:]).best, held_out[0])


def _deepest(host: Layers, guest: Layers) -> tuple[Floats, Floats]:
    """The last layers, which tell inputs apart best, once every layer's row count is checked."""
    if len(host) == 0 or len(guest) == 0:
        raise LrhnbError("There are no layers. Pass one (rows, width) array for each layer.")
    deepest = as_pair(host[-1], guest[-1], min_rows=4)
    counts = sorted({len(layer) for layer in (*host, *guest)})
    if len(counts) > 1:
        raise LrhnbError(f"The layers have different row counts, {counts}. Use the same inputs.")
    if counts[0] ** 2 * (len(host) + len(guest)) > MAX_ENTRIES:
        most = int(np.sqrt(MAX_ENTRIES / (len(host) + len(guest))))
        raise LrhnbError(
            f"A map of this many layers takes at most {most:,} rows, not {counts[0]:,}. "
            "Use a random sample."
        )
    return deepest


def _maps(
    host: Layers,
    guest: Layers,
    rows: Ints,
    orders: Sequence[Ints],
    measure: str,
    neighbours: int,
    standardise: bool,
) -> Floats:
    """(orders, host layers, guest layers), with host row i paired to guest row order[i]."""
    if len(host) < len(guest):
        # Reordering is the costly part, so do it to the side with fewer layers.
        inverses = [np.argsort(order) for order in orders]
        return _maps(guest, host, rows, inverses, measure, neighbours, standardise).swapaxes(1, 2)

    def flat_kernel(layer: Floats) -> Floats:
        cloud = as_cloud(np.asarray(layer)[rows], "A layer", min_rows=4)
        return kernel(standardised(cloud) if standardise else cloud, measure, neighbours).ravel()

    size = len(rows)
    if measure.startswith("cka"):
        i, j = np.triu_indices(size)
        weight = np.where(i == j, 1, 2)
    else:
        i, j = np.divmod(np.arange(size * size), size)
        weight = np.ones_like(i)
    fixed = np.empty((len(i), len(host)), dtype=np.float32)
    moving = np.empty((size * size, len(guest)), dtype=np.float32)
    for index, layer in enumerate(host):
        fixed[:, index] = flat_kernel(layer)[i * size + j] * weight
    for index, layer in enumerate(guest):
        moving[:, index] = flat_kernel(layer)

    maps = np.zeros((len(orders), len(host), len(guest)))
    pairings = np.array(orders)
    for start in track(range(0, len(i), _BLOCK), "Layer map"):
        block = slice(start, start + _BLOCK)
        for total, order in zip(maps, pairings, strict=True):
            cells = order.take(i[block]) * size + order.take(j[block])
            total += fixed[block].T @ moving.take(cells, axis=0)
    return maps
