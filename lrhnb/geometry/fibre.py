"""The common submanifold of two models: with controls, and as the paper prints it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lrhnb.arrays import Floats, Ints
from lrhnb.geometry.alignment import DEFAULT_RECIPE, Alignment, Recipe, fit_alignment
from lrhnb.geometry.checks import as_pair, distinct_rows, row_identities
from lrhnb.geometry.mask import (
    DEFAULT_RULE,
    Gradients,
    HeldOut,
    MaskRule,
    cross_fit,
    fisher_matrices,
)
from lrhnb.geometry.similarity import cka
from lrhnb.geometry.transport import transport_plan

#: The paper's thresholds: CKA above the first, and a confident share within the second.
PAPER_CKA = 0.7
PAPER_SHARE = (0.15, 0.40)


@dataclass(frozen=True)
class FibreProduct:
    """`cloud` (kept, dimension) holds z for the rows `kept`, and is empty if the mask is.

    `held_out` chose the rows. The folds' frames differ, so the coordinates come from
    `alignment`, one refit on all the rows.
    """

    alignment: Alignment
    held_out: HeldOut
    kept: Ints
    cloud: Floats


@dataclass(frozen=True)
class PrintedRecipe:
    """What the paper's steps give, all on the rows that they were fitted to.

    `cka` compares the arrays at full width, and `cka_common` their images. `matched` is the share
    of rows whose largest mass is on the diagonal. `cloud` holds z for the rows `kept`.
    """

    cka: float
    cka_common: float
    matched: float
    diagonal_mass: Floats
    kept: Ints
    cloud: Floats

    @property
    def share(self) -> float:
        return len(self.kept) / len(self.diagonal_mass)


def fibre_product(
    host: ArrayLike,
    guest: ArrayLike,
    rng: np.random.Generator,
    recipe: Recipe = DEFAULT_RECIPE,
    rule: MaskRule = DEFAULT_RULE,
    *,
    gradients: tuple[Gradients, Gradients] | None = None,
    groups: ArrayLike | None = None,
) -> FibreProduct:
    """Choose the confident pairs with `cross_fit`, then place them with a fit on all the rows."""
    host, guest = as_pair(host, guest)
    held_out = cross_fit(host, guest, rng, recipe, rule, gradients=gradients, groups=groups)
    fishers = fisher_matrices(gradients, np.ones(len(host), dtype=bool))
    alignment = fit_alignment(host, guest, recipe, fishers=fishers)
    kept = np.flatnonzero(held_out.kept)
    return FibreProduct(alignment, held_out, kept, alignment.fuse(host[kept], guest[kept]))


def printed_recipe(
    host: ArrayLike, guest: ArrayLike, dimension: int = 512, rule: MaskRule = DEFAULT_RULE
) -> PrintedRecipe:
    """PCA, Procrustes, Sinkhorn and a mask, in sample, as section 4.1 of the paper lists them.

    The paper gives no cut for the diagonal mass. This one keeps what is above the mean, so it
    keeps some rows whatever the data.
    """
    host, guest = as_pair(host, guest, min_rows=4)
    images = fit_alignment(host, guest, Recipe(dimension, normalise=False)).transform(host, guest)
    full_width, common = cka(host, guest), cka(*images)
    plan = transport_plan(*images, rule.epsilon, iterations=rule.iterations)
    mass = plan.diagonal().copy()
    kept = np.flatnonzero(mass > mass.mean())
    identity = row_identities(guest)
    matched = float((identity[plan.argmax(axis=1)] == identity).mean())
    cloud = (images[0][kept] + images[1][kept]) / 2
    return PrintedRecipe(full_width, common, matched, mass, kept, cloud)


def shuffled(guest: Floats, rng: np.random.Generator, within: Ints | None = None) -> Floats:
    """The guest's rows dealt to the wrong inputs. Repeats of a row are dealt the same row.

    With `within`, one label for each row, a row only moves to a row with the same label.
    """
    distinct = distinct_rows(guest)
    labels = np.zeros(len(distinct)) if within is None else np.asarray(within)[distinct]
    dealt = np.empty_like(distinct)
    shuffle = np.lexsort((rng.random(len(distinct)), labels))
    dealt[np.argsort(labels, kind="stable")] = distinct[shuffle]
    return guest[dealt[row_identities(guest)]]
