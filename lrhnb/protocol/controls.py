"""Controls that each remove one ingredient from a causal cosine, and keep the others."""

from collections.abc import Sequence

import numpy as np

from lrhnb.arrays import Floats, Ints
from lrhnb.protocol.metric import Spectrum
from lrhnb.protocol.scatter import Scatter

_BLOCK_ROWS = 2048


def shuffled_pairs(tokens: Sequence[Ints], vocabulary: int, rng: np.random.Generator) -> list[Ints]:
    """The same lists, read from an unembedding whose rows have been shuffled.

    The covariance is unchanged, and so is which lists share a word, unlike in `random_word_pairs`.
    """
    rows = rng.permutation(vocabulary)
    return [rows[pairs] for pairs in tokens]


def random_frame(count: int, width: int, rng: np.random.Generator) -> Floats:
    """`count` ≤ `width` orthonormal rows, uniformly distributed."""
    frame, triangle = np.linalg.qr(rng.standard_normal((width, count)))
    return (frame * np.sign(np.diag(triangle))).T


def rotated(directions: Floats, rng: np.random.Generator) -> Floats:
    """The directions, all turned by one random rotation.

    Their cosines under a metric are those of the originals under a random metric with the same
    spectrum, and no width × width rotation has to be built.
    """
    triangle = np.linalg.qr(directions.T).R
    return triangle.T @ random_frame(len(triangle), directions.shape[1], rng)


def ledoit_wolf(gamma: Floats, whole: Scatter) -> float:
    """The weight a that Ledoit and Wolf (2004) give to a round cloud: (1 − a) Cov + a s̄ I.

    `whole` is the unweighted scatter of `gamma`, and s̄ is the mean of its eigenvalues.
    """
    fourth = 0.0
    for start in range(0, len(gamma), _BLOCK_ROWS):
        block = gamma[start : start + _BLOCK_ROWS].astype(np.float64) - whole.mean
        fourth += np.square(np.einsum("ij,ij->i", block, block)).sum()
    covariance = whole.covariance
    size = np.vdot(covariance, covariance)
    from_round = size - np.trace(covariance) ** 2 / len(covariance)
    sampling = (fourth / len(gamma) - size) / len(gamma)
    return float(np.clip(sampling / from_round, 0, 1)) if from_round > 0 else 0.0


def shrunk(spectrum: Spectrum, weight: float) -> Spectrum:
    """The spectrum of (1 − `weight`) Cov + `weight` s̄ I, within the range of Cov."""
    mean = spectrum.values.sum() / len(spectrum.vectors)
    return Spectrum((1 - weight) * spectrum.values + weight * mean, spectrum.vectors)


def theorem_metric(basis: Floats, diagonal: Floats) -> Floats:
    """M_D = (U D Uᵀ)⁻¹, the member of the respondent's family that D = diag(`diagonal`) selects.

    The rows of `basis` (width, width), U's columns, are concepts that are orthonormal under Cov⁻¹.
    """
    return np.linalg.inv(basis.T * diagonal @ basis)
