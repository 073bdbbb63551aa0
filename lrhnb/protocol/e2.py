"""E2's statistics: the drift between halves and its nulls, and the frequency-weighted metric."""

import numpy as np
from scipy import stats

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.protocol.directions import Separable
from lrhnb.protocol.metric import Whitened, cosines
from lrhnb.protocol.reweighting import whiten_under


def sample_grams(
    gram: Floats, rows: int, rank: int, count: int, rng: np.random.Generator
) -> Floats:
    """Draws of U Σ̂⁻¹ Uᵀ, where Σ̂ is the covariance of `rows` samples from N(μ, Σ).

    No sample is drawn. Write `gram` = U Σ⁻¹ Uᵀ as A Aᵀ, with A of shape (k, r) and full column
    rank. Then U Σ̂⁻¹ Uᵀ is distributed as n A W⁻¹ Aᵀ, where W is an r × r standard Wishart matrix
    with n − 1 − rank(Σ) + r degrees of freedom (Muirhead 1982, Theorem 3.2.11).

    Returns an array of shape (count, k, k).
    """
    if rows <= rank:
        raise LrhnbError(
            f"{rows} tokens cannot span {rank} dimensions, so the vocabulary is too small to halve."
        )
    values, vectors = np.linalg.eigh(cosines(gram))
    span = values > values[-1] * 1e-12
    root = np.sqrt(np.diag(gram))[:, None] * vectors[:, span] * np.sqrt(values[span])
    # Any such A will do. The triangular one has no arbitrary signs, so a seed gives the same
    # draws on every machine.
    triangle = np.linalg.qr(root.T).R
    factor = triangle.T * np.where(np.diag(triangle) < 0, -1, 1)
    r = factor.shape[1]
    draws = stats.wishart(rows - 1 - rank + r, np.eye(r)).rvs(count, rng).reshape(count, r, r)
    return rows * factor @ np.linalg.solve(draws, factor.T[None])


def surrogate_drifts(
    gram: Floats,
    separable: Separable,
    vocabulary: int,
    rank: int,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """The median |Δcos| between the halves of each of `count` Gaussian vocabularies.

    Each has the real one's size and covariance. The directions, given by `gram`, stay real.
    """
    first, second = (
        separable(cosines(sample_grams(gram, rows, rank, count, rng)))
        for rows in (vocabulary // 2, vocabulary - vocabulary // 2)
    )
    return np.median(np.abs(first - second), axis=1)


def frequency_gram(
    gamma: Floats, directions: Floats, counts: Ints, rank: int, device: str = "cpu"
) -> Floats | None:
    """U Cov_f⁻¹ Uᵀ, with each token weighted by its count, in the mean as well.

    None if the tokens that occur span fewer than the `rank` dimensions of the whole vocabulary.
    """
    whitened = frequency_whitened(gamma, directions, counts, rank, device)
    return None if whitened is None else whitened.gram


def frequency_whitened(
    gamma: Floats, directions: Floats, counts: Ints, rank: int, device: str = "cpu"
) -> Whitened | None:
    """The directions in coordinates where `frequency_gram` is their ordinary dot product."""
    counts = counts[: len(gamma)]
    if np.count_nonzero(counts) <= rank:
        return None
    whitened = whiten_under(gamma, directions, counts, device)
    return whitened if whitened.rank >= rank else None


def corpus_too_small(counts: Ints, rank: int) -> LrhnbError:
    """The refusal of a corpus for which `frequency_gram` does not exist."""
    return LrhnbError(
        f"The corpus is too small: its {np.count_nonzero(counts)} distinct tokens do not span the "
        f"{rank} dimensions of the unembedding. Give more text."
    )
