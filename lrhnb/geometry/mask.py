"""Which pairs do two models agree on? Held-out retrieval, and a mask with a known error rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control
from sklearn.metrics.pairwise import cosine_similarity

from lrhnb.arrays import Bools, Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.geometry.alignment import DEFAULT_RECIPE, Recipe, fit_alignment, fit_alignments
from lrhnb.geometry.checks import (
    as_cloud,
    as_pair,
    assign_folds,
    distinct_rows,
    related_rows,
    row_identities,
)
from lrhnb.geometry.transport import transport_plan
from lrhnb.progress import track

#: One model's score gradients (tokens, width), and the row that each token came from.
Gradients: TypeAlias = tuple[Floats, Ints]


@dataclass(frozen=True)
class MaskRule:
    """The number of folds, Sinkhorn's ε and iteration limit, and the mask's error rate."""

    folds: int = 5
    epsilon: float = 0.1
    iterations: int = 2000
    false_discovery_rate: float = 0.05

    def __post_init__(self) -> None:
        if not 0 < self.false_discovery_rate < 1:
            raise LrhnbError(
                f"false_discovery_rate must be between 0 and 1, not {self.false_discovery_rate}."
            )

    @property
    def smallest_fold(self) -> int:
        """Below this many rows, even a perfect pair cannot have a p-value under the rate."""
        return int(np.ceil(0.5 + np.sqrt(1 / self.false_discovery_rate - 0.75)))


DEFAULT_RULE = MaskRule()


@dataclass(frozen=True)
class HeldOut:
    """Each row's scores, from maps that never saw it. Arrays have one entry for each row.

    `cosine` compares the pair's two images. `nearest` is the row of the same fold whose guest
    image is closest to this host image, and `retrieved` says whether that is the right one.
    `chance` is the retrieval of guessing. `plan` is the first fold's.
    """

    fold: Ints
    cosine: Floats
    nearest: Ints
    retrieved: Bools
    diagonal_mass: Floats
    p_value: Floats
    kept: Bools
    chance: float
    plan: Floats

    @property
    def retrieval(self) -> float:
        """Top-1 retrieval, from host to guest, among the rows of a fold."""
        return float(self.retrieved.mean())


def split(
    host: Floats, guest: Floats, rng: np.random.Generator, rule: MaskRule, groups: ArrayLike | None
) -> tuple[Ints, list[Ints]]:
    """Each row's fold, and each fold's distinct rows. Related rows share a fold."""
    fold = assign_folds(related_rows(host, guest, groups=groups), rule.folds, rng)
    distinct = distinct_rows(host, guest)
    members = [distinct[fold[distinct] == index] for index in range(rule.folds)]
    if min(map(len, members)) < rule.smallest_fold:
        raise LrhnbError(
            f"Too few distinct rows: a fold has {min(map(len, members))}, and the mask needs "
            f"{rule.smallest_fold} in each. Add distinct inputs or use fewer folds."
        )
    return fold, members


def cross_fit(
    host: ArrayLike,
    guest: ArrayLike,
    rng: np.random.Generator,
    recipe: Recipe = DEFAULT_RECIPE,
    rule: MaskRule = DEFAULT_RULE,
    *,
    gradients: tuple[Gradients, Gradients] | None = None,
    groups: ArrayLike | None = None,
) -> HeldOut:
    """Score every pair with maps fitted on the other folds, and keep the confident pairs.

    Standardisation, G, PCA and Procrustes are all fitted inside the fold. Rows that are equal on
    either side, or share a label in `groups`, stay in one fold. A repeated pair is tested once
    and shares the result. The mask is Benjamini–Hochberg over `pair_p_values`.
    """
    host, guest = as_pair(host, guest, min_rows=rule.folds * rule.smallest_fold)
    fold, members = split(host, guest, rng, rule, groups)
    pair, distinct = row_identities(host, guest), distinct_rows(host, guest)
    host_identity, guest_identity = row_identities(host), row_identities(guest)

    cosine, mass, p_value = np.empty((3, len(host)))
    nearest = np.empty(len(host), dtype=np.int64)
    for index, rows in enumerate(track(members, "Cross-fitting")):
        train = fold != index
        images = fit_alignment(
            host[train], guest[train], recipe, fishers=fisher_matrices(gradients, train)
        ).transform(host[rows], guest[rows])
        cosines = cosine_similarity(*images)
        plan = transport_plan(*images, rule.epsilon, iterations=rule.iterations)
        mismatched = _differ(host_identity[rows]) & _differ(guest_identity[rows])
        cosine[rows], mass[rows] = cosines.diagonal(), plan.diagonal()
        nearest[rows] = rows[cosines.argmax(axis=1)]
        p_value[rows] = pair_p_values(plan, cosines, mismatched)
        if index == 0:
            first_plan = plan

    kept = false_discovery_control(p_value[distinct]) <= rule.false_discovery_rate
    original = distinct[pair]
    guesses = [(~_differ(guest_identity[rows])).mean(axis=1) for rows in members]
    return HeldOut(
        fold=fold,
        cosine=cosine[original],
        nearest=nearest[original],
        retrieved=guest_identity[nearest[original]] == guest_identity,
        diagonal_mass=mass[original],
        p_value=p_value[original],
        kept=kept[pair],
        chance=float(np.concatenate(guesses).mean()),
        plan=first_plan,
    )


def retrievals(
    host: ArrayLike,
    guest: ArrayLike,
    rng: np.random.Generator,
    recipes: Sequence[Recipe],
    rule: MaskRule = DEFAULT_RULE,
    *,
    gradients: tuple[Gradients, Gradients] | None = None,
    groups: ArrayLike | None = None,
) -> Floats:
    """The retrieval of `cross_fit` for each recipe, on the same folds, sharing what work it can."""
    host, guest = as_pair(host, guest, min_rows=rule.folds * rule.smallest_fold)
    fold, members = split(host, guest, rng, rule, groups)
    identity = row_identities(guest)
    found = np.empty((len(recipes), len(host)), dtype=np.int64)
    for index, rows in enumerate(track(members, "Retrieval")):
        train = fold != index
        fishers = fisher_matrices(gradients, train)
        fitted = fit_alignments(host[train], guest[train], recipes, fishers=fishers)
        for answers, phi in zip(found, fitted, strict=True):
            cosines = cosine_similarity(*phi.transform(host[rows], guest[rows]))
            answers[rows] = identity[rows[cosines.argmax(axis=1)]]
    original = distinct_rows(host, guest)[row_identities(host, guest)]
    return (found[:, original] == identity).mean(axis=1)


def pair_p_values(plan: Floats, cosines: Floats, mismatched: Bools) -> Floats:
    """How often a mismatched pair of the fold does as well as pair i, in mass and in cosine.

    Mass alone is not enough. When some pairs are true, they use up their own rows and columns,
    and the marginals push extra mass onto whatever is left, the false pairs' diagonal included.
    The cosine has no such coupling, so the larger of the two p-values stays valid.
    """
    return np.maximum(diagonal_rank(plan, mismatched), diagonal_rank(cosines, mismatched))


def diagonal_rank(scores: Floats, mismatched: Bools) -> Floats:
    """For each diagonal score, (1 + mismatched scores at least as large) / (1 + their number)."""
    null = np.sort(scores[mismatched])
    return (1 + len(null) - np.searchsorted(null, scores.diagonal())) / (1 + len(null))


def fisher_matrices(
    gradients: tuple[Gradients, Gradients] | None, rows: Bools
) -> tuple[Floats, Floats] | None:
    """Each model's mean outer product of the gradients that came from the selected rows."""
    if gradients is None:
        return None
    matrices = []
    for values, sources in gradients:
        if np.shape(sources) != (len(values),) or not np.isin(sources, range(len(rows))).all():
            raise LrhnbError(
                f"Each gradient needs the index of its row, from 0 to {len(rows) - 1}. "
                "Compute the gradients on the same texts as the activations."
            )
        if not rows[sources].any():
            raise LrhnbError("All the gradients come from one fold. Use more Fisher tokens.")
        selected = as_cloud(values[rows[sources]], "The array of gradients", min_rows=1)
        matrices.append(selected.T @ selected / len(selected))
    return matrices[0], matrices[1]


def _differ(identities: Ints) -> Bools:
    return identities[:, None] != identities
