"""Independent parts of each concept's word list, which separate a direction from its noise.

A direction is a mean over few pairs: û = u + e. Its squared length is too large by ‖e‖² on
average, but the product of two halves of the list is not, since their errors are independent.
We cut each list into a few folds that share no word, and average over all products of different
folds. That equals the average over every way to deal the folds into two halves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lrhnb.arrays import Bools, Floats, Ints
from lrhnb.protocol.directions import Separable

MAX_FOLDS = 8
#: Two folds give a product without noise in it, and a third gives that product an error bar.
MIN_FOLDS = 3


def _sharing(pairs: Ints) -> sparse.csr_array:
    """Non-zero where two of the word pairs (pairs, 2) have a token in common."""
    rows = np.repeat(np.arange(len(pairs)), 2)
    uses = sparse.csr_array((np.ones(pairs.size), (rows, pairs.ravel())))
    return uses @ uses.T


def word_groups(pairs: Ints) -> Ints:
    """A label for each pair, the same for pairs that are linked by shared words.

    >>> word_groups(np.array([[0, 1], [2, 3], [4, 1]])).tolist()
    [0, 1, 0]
    """
    return connected_components(_sharing(pairs), directed=False)[1]


def _deal(pairs: Ints) -> Ints:
    """Each pair's fold. Whole groups go, largest first, to the fold that is smallest so far."""
    groups = word_groups(pairs)
    sizes = np.bincount(groups)
    fold_of, filled = np.empty(len(sizes), dtype=int), np.zeros(MAX_FOLDS)
    for group in np.argsort(-sizes, kind="stable"):
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of[groups]


@dataclass(frozen=True)
class Folds:
    """Which word pairs go together. It depends on the lists alone, and on no vector."""

    sizes: Ints  #: pairs in each fold, zero past a concept's last, (concepts, MAX_FOLDS)
    fold_of: Ints  #: of each word pair, as an index into `sizes.ravel()`
    shared: Ints  #: word pairs of two separable concepts that have a word in common, (2, links)
    disjoint: Floats  #: for two folds, how many of their products involve no shared word
    mask: Bools  #: the separable pairs of concepts that can be measured, (concepts, concepts)

    @classmethod
    def of(cls, tokens: Sequence[Ints], separable: Separable) -> "Folds":
        """Cut the lists `tokens`, each of (base, target) ids, into folds."""
        count = len(tokens)
        fold_of = np.concatenate([w * MAX_FOLDS + _deal(pairs) for w, pairs in enumerate(tokens)])
        sizes = np.bincount(fold_of, minlength=count * MAX_FOLDS)
        links = np.array(sparse.triu(_sharing(np.concatenate(tokens))).nonzero())
        shared = links[:, separable.mask[*fold_of[links] // MAX_FOLDS]]
        products = np.outer(sizes, sizes).astype(float)
        lost = _both_ways(fold_of[shared], np.ones(shared.shape[1]), len(sizes))
        emptied = ((lost > 0) & (lost == products)).reshape(count, MAX_FOLDS, count, MAX_FOLDS)
        sizes = sizes.reshape(count, MAX_FOLDS)
        enough = np.count_nonzero(sizes, axis=1) >= MIN_FOLDS
        mask = separable.mask & np.outer(enough, enough) & ~emptied.any(axis=(1, 3))
        return cls(sizes, fold_of, shared, products - lost, mask)

    @property
    def counts(self) -> Ints:
        """How many folds each concept has."""
        return np.count_nonzero(self.sizes, axis=1)

    def sums(self, rows: Floats) -> Floats:
        """`rows` (word pairs, rank) added up by fold: (concepts × MAX_FOLDS, rank)."""
        summing = (np.ones(len(rows)), (self.fold_of, np.arange(len(rows))))
        return sparse.csr_array(summing, shape=(self.sizes.size, len(rows))) @ rows

    def products(self, coordinates: Floats, scales: Floats | None = None) -> Floats:
        """The mean inner product between the pairs of any two folds.

        A word that two concepts share would make them look aligned, so those terms are left out.
        `coordinates` (word pairs, rank) are the differences in a basis where each metric is
        diagonal, with its diagonal in `scales` (metrics, rank). By default that is one identity.
        Returns (metrics, concepts, folds, concepts, folds), with zeros for absent folds.
        """
        scales = np.ones((1, coordinates.shape[1])) if scales is None else scales
        sums, size = self.sums(coordinates), self.sizes.size
        overlaps = scales @ (coordinates[self.shared[0]] * coordinates[self.shared[1]]).T
        totals = [
            (sums * scale) @ sums.T - _both_ways(self.fold_of[self.shared], overlap, size)
            for scale, overlap in zip(scales, overlaps, strict=True)
        ]
        means = np.array(totals) / np.maximum(self.disjoint, 1)
        return means.reshape(len(scales), *self.sizes.shape, *self.sizes.shape)


def _both_ways(cells: Ints, values: Floats, size: int) -> Floats:
    matrix = np.zeros((size, size))
    np.add.at(matrix, tuple(cells), values)
    return matrix + matrix.T


@dataclass(frozen=True)
class SplitHalves:
    """What is left of the directions without their noise. NaN marks what is unmeasurable."""

    noise: Floats  #: ‖e‖ / ‖u‖ for each concept, infinite if its halves do not agree at all
    cosines: Floats  #: of separable concepts, with noise-free lengths, (concepts, concepts)

    @property
    def median_noise(self) -> float | None:
        """None unless at least half of the concepts that can be split have a direction."""
        known = self.noise[~np.isnan(self.noise)]
        return float(np.median(known)) if 2 * np.isfinite(known).sum() > len(known) else None

    @property
    def profile(self) -> Floats:
        """Each noise as a multiple of the median, up to 10. An unknown one counts as typical."""
        if not (median := self.median_noise):
            return np.ones(len(self.noise))
        return np.minimum(np.nan_to_num(self.noise / median, nan=1, posinf=10), 10)


def split_halves(whitened: Floats, folds: Folds) -> SplitHalves:
    """Each concept's noise, and the cosines corrected for it (Spearman's disattenuation).

    `whitened` (word pairs, rank) holds every pair's difference, where the metric is Euclidean.
    """
    (products,) = folds.products(whitened)
    counts = np.where(folds.counts >= MIN_FOLDS, folds.counts, np.nan)
    own = np.einsum("wawb->wab", products)
    signal = (own.sum(axis=(1, 2)) - np.einsum("waa->w", own)) / (counts * (counts - 1))
    shares = folds.sizes / folds.sizes.sum(axis=1, keepdims=True)
    observed = np.einsum("wa,wab,wb->w", shares, own, shares)
    lengths = np.sqrt(np.where(signal > 0, signal, np.nan))
    noise = np.where(signal <= 0, np.inf, np.sqrt(np.maximum(observed - signal, 0)) / lengths)
    cosines = products.sum(axis=(1, 3)) / np.outer(counts * lengths, counts * lengths)
    return SplitHalves(noise, np.where(folds.mask, cosines, np.nan))
