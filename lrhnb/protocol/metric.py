"""The causal inner product ⟨u, v⟩ = uᵀ Cov(γ)⁻¹ v, its other powers, and its cosines.

Only the few concept directions are ever transformed, never the vocabulary. A singular covariance
is inverted within its numerical range, with no ridge.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError
from lrhnb.protocol.scatter import Scatter

EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Spectrum:
    """Cov = Q diag(s) Qᵀ within its numerical range."""

    values: Floats  #: s, (rank,), largest first
    vectors: Floats  #: Q, (width, rank)

    @property
    def rank(self) -> int:
        return len(self.values)

    def gram(self, directions: Floats, exponent: float | Floats = 1.0) -> Floats:
        """U Cov⁻ᵖ Uᵀ for U = `directions` (k, width): (k, k), or (exponents, k, k) for many p."""
        coordinates = directions @ self.vectors
        scales = self.values ** -np.asarray(exponent)[..., None, None]
        return (coordinates * scales) @ coordinates.T

    def whitened(self, directions: Floats) -> Floats:
        """Each row in coordinates where Cov⁻¹ is the ordinary dot product: (k, rank)."""
        return directions @ self.vectors / np.sqrt(self.values)

    def riesz(self, directions: Floats) -> Floats:
        """λ̄ = Cov⁻¹ γ̄ for each row: the embedding direction that represents the same concept."""
        return (directions @ self.vectors / self.values) @ self.vectors.T


def decompose(scatter: Scatter) -> Spectrum:
    """The eigendecomposition of a covariance, less eigenvalues that are only rounding error."""
    # The transpose of a symmetric matrix is itself, in the layout that LAPACK overwrites.
    values, vectors = linalg.eigh(
        scatter.covariance.T, overwrite_a=True, check_finite=False, driver="evd"
    )
    rank = int((values > values[-1] * len(values) * EPSILON).sum())
    if rank == 0:
        raise LrhnbError("Every token has the same unembedding, so there is no metric.")
    return Spectrum(values[::-1][:rank].copy(), np.asfortranarray(vectors[:, ::-1][:, :rank]))


@dataclass(frozen=True)
class Whitened:
    """Directions in coordinates where a covariance's inverse is the ordinary dot product."""

    directions: Floats  #: (k, rank)

    @property
    def rank(self) -> int:
        return self.directions.shape[1]

    @property
    def gram(self) -> Floats:
        """U Cov⁻¹ Uᵀ, (k, k)."""
        return self.directions @ self.directions.T


def whiten(directions: Floats, scatter: Scatter) -> Whitened:
    """Whiten `directions` (k, width) by Cholesky, which is far cheaper than `decompose`."""
    factor, failed = linalg.lapack.dpotrf(scatter.matrix.T, lower=True, clean=False)
    if not failed:
        norm = linalg.lapack.dlange("1", scatter.matrix.T)
        if linalg.lapack.dpocon(factor, norm, uplo="L")[0] > len(factor) * EPSILON:
            solved = linalg.solve_triangular(factor, directions.T, lower=True, check_finite=False)
            return Whitened(solved.T * np.sqrt(scatter.weight))
    spectrum = decompose(scatter)
    return Whitened(directions @ spectrum.vectors / np.sqrt(spectrum.values))


def cosines(gram: Floats) -> Floats:
    """The cosines between directions, from their inner products (..., k, k)."""
    squares = np.diagonal(gram, axis1=-2, axis2=-1)
    if not (squares > 0).all():
        raise LrhnbError(
            "A concept's direction has length zero, so it has no cosine. Check that its pairs "
            "do not cancel, as they do when each is also listed in reverse."
        )
    lengths = np.sqrt(squares)
    return gram / lengths[..., :, None] / lengths[..., None, :]


def random_metric_gram(directions: Floats, rng: np.random.Generator) -> Floats:
    """U AAᵀ Uᵀ for a square A with independent entries |N(0, 1)|: the respondent's control."""
    width = directions.shape[1]
    mapped = directions @ np.abs(rng.standard_normal((width, width)))
    return mapped @ mapped.T
