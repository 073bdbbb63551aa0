"""Scatter matrices of the vocabulary, accumulated in float64 a block of rows at a time."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dsyrk

from lrhnb.arrays import Bools, Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.progress import track

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Scatter:
    """Σᵢ wᵢ (γᵢ − μ)(γᵢ − μ)ᵀ over some rows. The sum of two is the scatter of all their rows."""

    rows: int
    weight: float  #: Σᵢ wᵢ
    mean: Floats  #: μ, (width,)
    matrix: Floats  #: (width, width)

    @property
    def covariance(self) -> Floats:
        """Centred, and divided by the total weight (n, not n − 1)."""
        return self.matrix / self.weight

    def __add__(self, other: "Scatter") -> "Scatter":
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        matrix = np.outer(gap, gap * (self.weight * other.weight / weight))
        matrix += self.matrix
        matrix += other.matrix
        return Scatter(
            self.rows + other.rows, weight, self.mean + gap * other.weight / weight, matrix
        )


def scatter(gamma: Floats, weights: Floats | Ints | Bools | None = None) -> Scatter:
    """The scatter of the rows of `gamma` (vocabulary, width), by default with equal weights.

    Rows of weight zero cost nothing, so a subset of the vocabulary is a vector of zeros and ones.

    >>> scatter(np.array([[0.0], [2.0], [9.0]]), np.array([1, 1, 0])).covariance
    array([[1.]])
    """
    weights = np.ones(len(gamma)) if weights is None else np.asarray(weights, dtype=np.float64)
    rows = np.flatnonzero(weights)
    if len(rows) == 0:
        raise LrhnbError("No token has any weight, so there is no covariance.")
    # Sums are taken about a point near the mean, so that removing the rest cancels no digits.
    sample = rows[:: max(1, len(rows) // 256)]
    origin = np.average(gamma[sample].astype(np.float64), axis=0, weights=weights[sample])
    total, upper = np.zeros_like(origin), np.zeros((len(origin), len(origin)), order="F")
    for start in track(range(0, len(rows), _BLOCK_ROWS), "Covariance"):
        chosen = rows[start : start + _BLOCK_ROWS]
        block = gamma[chosen].astype(np.float64, copy=False)
        block -= origin
        roots = np.sqrt(weights[chosen])
        if (roots != 1).any():
            block *= roots[:, None]
        total += np.einsum("i,ij->j", roots, block)
        upper = dsyrk(1.0, block.T, 1.0, upper, overwrite_c=True)
    if not np.isfinite(total).all():
        raise LrhnbError("The unembedding or its weights hold NaN, infinite or negative values.")
    weight = float(weights.sum())
    upper = dsyrk(-1 / weight, total[:, None], 1.0, upper, overwrite_c=True)
    return Scatter(len(rows), weight, origin + total / weight, _mirrored(upper).T)


def random_half(rows: int, rng: np.random.Generator) -> Bools:
    """True for half of the rows, rounded down."""
    return rng.permutation(rows) < rows // 2


def scatter_halves(gamma: Floats, rng: np.random.Generator) -> tuple[Scatter, Scatter]:
    """The scatters of two disjoint random halves of the vocabulary, in one pass over it."""
    in_first = random_half(len(gamma), rng)
    return scatter(gamma, in_first), scatter(gamma, ~in_first)


def _mirrored(upper: Floats, tile: int = 128) -> Floats:
    """Fill the lower triangle in place, in strips that fit the processor's cache."""
    for start in range(0, len(upper), tile):
        strip, rest = slice(start, start + tile), slice(start + tile, None)
        upper[strip, strip] += np.triu(upper[strip, strip], 1).T
        upper[rest, strip] = upper[strip, rest].T
    return upper
