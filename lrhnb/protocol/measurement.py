"""The statistics of the respondent's own experiments on claims C1 and C2.

A concept's `pairs` are token ids of shape (pairs, 2), base then target, and its `differences`
are γ(target) − γ(base), of shape (pairs, d).
"""

import numpy as np
from scipy.stats import rankdata

from lrhnb.arrays import Bools, Floats, Ints


def other_pairs(pairs: Ints) -> Bools:
    """Row i marks every pair but the i-th: the respondent's leave-one-out. (pairs, pairs)."""
    return ~np.eye(len(pairs), dtype=bool)


def unrelated_pairs(pairs: Ints, words: Ints) -> Bools:
    """Row i marks the pairs that hold none of the tokens in row i of `words`. (rows, pairs).

    A direction fitted on a pair that shares a word would recognise that word, not the concept.
    """
    words = words.reshape(len(words), -1)
    return ~(words[:, None, :, None] == pairs[None, :, None, :]).any(axis=(2, 3))


def held_out_directions(differences: Floats, fitted_on: Bools) -> Floats:
    """The mean difference over each row of `fitted_on`, NaN where it is empty. (rows, d)."""
    with np.errstate(invalid="ignore"):
        return fitted_on @ differences / fitted_on.sum(axis=1, keepdims=True)


def held_out_projections(whitened: Floats, fitted_on: Bools) -> Floats:
    """Each pair's length along the unit direction that other pairs give. (pairs,).

    `whitened` holds M^½ (γ(target) − γ(base)), so lengths are those of the causal inner product.
    """
    directions = held_out_directions(whitened, fitted_on)
    with np.errstate(invalid="ignore"):
        return np.vecdot(whitened, directions) / np.linalg.norm(directions, axis=1)


def random_pairs(vocabulary: int, count: int, rng: np.random.Generator) -> Ints:
    """Pairs of two different tokens, drawn uniformly. (count, 2)."""
    base = rng.integers(vocabulary, size=count)
    return np.stack([base, (base + rng.integers(1, vocabulary, size=count)) % vocabulary], axis=1)


def auroc(positive: Floats, negative: Floats) -> Floats:
    """The chance that a positive outscores a negative, with ties as half, down each column."""
    ranks = rankdata(np.concatenate([positive, negative]), axis=0)[: len(positive)]
    return (ranks.mean(axis=0) - (len(positive) + 1) / 2) / len(negative)


def probe_auroc(embeddings: Floats, directions: Floats) -> Floats:
    """Each direction's AUROC for `embeddings` whose first half is base and second half target."""
    base, target = np.split(embeddings @ directions.T, 2)
    return auroc(target, base)


def held_out_auroc(embeddings: Floats, differences: Floats, fitted_on: Bools) -> float:
    """As `probe_auroc`, with each context scored by the pairs in its own row of `fitted_on`."""
    # The contexts' common mean would give each held-out direction an offset of its own.
    centred = embeddings - embeddings.mean(axis=0)
    scores = np.vecdot(centred, held_out_directions(differences, fitted_on))
    base, target = (side[np.isfinite(side)] for side in np.split(scores, 2))
    return float(auroc(target, base)) if len(base) and len(target) else np.nan


def column_correlations(first: Floats, second: Floats) -> Floats:
    """Pearson's correlation down each column of two arrays that broadcast. NaN if one is flat."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    with np.errstate(invalid="ignore"):
        scale = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
        return (first * second).sum(axis=0) / scale


def transport(embeddings: Floats, differences: Floats, fitted_on: Bools) -> Floats:
    """How well the other pairs' direction predicts each pair's logit, over contexts. (pairs,).

    Theorem 2.2 says that λᵀ(γ(target) − γ(base)) = α λᵀγ̄W with α > 0 for every pair, so the
    correlation of the two sides over the `embeddings` λ (contexts, d) should be 1.
    """
    directions = held_out_directions(differences, fitted_on)
    return column_correlations(embeddings @ differences.T, embeddings @ directions.T)


def word_scores(gamma: Floats, vectors: Floats) -> Floats:
    """vᵀγ(y) for every word y and each row v of `vectors`: (words, vectors), in float64."""
    blocks = np.array_split(gamma, len(gamma) // 2048 + 1)
    return np.concatenate([block.astype(np.float64) @ vectors.T for block in blocks])


def spread_dependence(scores: Floats) -> Floats:
    """The correlation of the columns' squared deviations, for scores (words, directions).

    It is 0 for independent columns, and can be large for uncorrelated ones.
    """
    return np.corrcoef((scores - scores.mean(axis=0)) ** 2, rowvar=False)
