"""Do the local maps between two models glue into one global linear map?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.geometry.checks import as_pair, assign_folds, distinct_rows, related_rows
from lrhnb.geometry.pca import RANK_TOLERANCE
from lrhnb.geometry.sheaf import Sheaf, build_sheaf, standardised_pca
from lrhnb.progress import track

MAX_NULLS = 9999
MIN_GROUPS = 20
MAX_GROUP = 4096
PENALTIES = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, np.inf)
_GAIN_ROUNDS = 30


class UnmeasurableError(LrhnbError):
    """The rows are too few to tell a global map from local ones."""


@dataclass(frozen=True)
class GluingTest:
    """The energy of local maps fitted to what the best global map leaves unexplained."""

    sheaf: Sheaf
    section: Floats  #: (patches, inputs + 1, outputs), the local corrections to the global map
    null_edges: Floats  #: (nulls, edges), each overlap's energy with the residuals' signs flipped
    residual_share: float  #: the part of the targets' variance that the global map leaves

    @property
    def edge_energies(self) -> Floats:
        return self.sheaf.edge_energies(self.section)

    @property
    def energy(self) -> float:
        return float(self.edge_energies.sum())

    @property
    def null(self) -> Floats:
        return self.null_edges.sum(axis=1)

    @property
    def energy_ratio(self) -> float:
        """The energy over the null's mean, and 1 if the global map is exact."""
        return self.energy / float(self.null.mean()) if self.null.any() else 1.0

    @property
    def p_value(self) -> float:
        return float((1 + (self.null >= self.energy).sum()) / (1 + len(self.null)))

    @property
    def edge_p_values(self) -> Floats:
        """For each overlap, the chance that any stands as far above its null. They hold jointly."""
        draws = np.vstack([self.edge_energies, self.null_edges])
        spread = draws.std(axis=0)
        scores = (draws - draws.mean(axis=0)) / np.where(spread > 0, spread, 1)
        return (scores.max(axis=1)[:, None] >= scores[0]).mean(axis=0)

    @property
    def row_energies(self) -> Floats:
        """The squared disagreement at each row, (rows,). Its mean is the energy."""
        return self.sheaf.sample.disagreement(self.section)


def rows_needed(width: int, patches: int = 6, dimension: int = 16) -> int:
    """The distinct rows that `gluing_test` needs: one for each global and each local unknown."""
    return width + 1 + patches * (min(dimension, width) + 1)


def gluing_test(
    host: ArrayLike,
    guest: ArrayLike,
    rng: np.random.Generator,
    *,
    groups: ArrayLike | None = None,
    patches: int = 6,
    dimension: int = 16,
    nulls: int = 999,
) -> GluingTest:
    """Test that guest = host · A + b + noise, for one matrix A of the host's full width.

    The global map is regressed out, each patch fits a map to the residuals, and the statistic is
    the sheaf's energy. Each null flips the residuals' signs and repeats both fits. Rows with the
    same label in `groups`, such as the tokens of a text, flip together, as do duplicates.

    Pass the host at its full width. Whatever a truncation drops looks like a local correction.
    """
    if not 1 <= nulls <= MAX_NULLS:
        raise LrhnbError(f"nulls is {nulls}. Choose from 1 to {MAX_NULLS}.")
    host, guest = as_pair(host, guest)
    sheaf = build_sheaf(host, guest, rng, patches=patches, dimension=dimension)
    group_of_row = related_rows(host, guest, groups=groups)
    basis = _affine_basis(host)
    distinct = len(distinct_rows(host))
    if distinct < rows_needed(basis.shape[1] - 1, patches, dimension):
        raise UnmeasurableError(
            f"A global map on {host.shape[1]} features fits {distinct} distinct rows almost "
            f"exactly, whatever they hold. Pass {rows_needed(host.shape[1], patches, dimension)} "
            "or more, such as aligned tokens with their texts as `groups`."
        )
    if group_of_row.max() + 1 < MIN_GROUPS:
        raise UnmeasurableError(
            f"The rows form {group_of_row.max() + 1} independent groups, and sign flips need "
            f"{MIN_GROUPS}. Add texts."
        )
    if np.bincount(group_of_row).max() > MAX_GROUP:
        raise LrhnbError(f"A group has over {MAX_GROUP} rows. Take fewer rows from each.")
    targets = sheaf.sample.targets
    residuals = targets - basis @ (basis.T @ targets)
    share = float(np.square(residuals).sum() / np.square(targets).sum())
    if share < RANK_TOLERANCE:
        residuals[:], share = 0, 0.0  # Rounding errors have patterns, but they are no obstruction.
    smoother = sheaf.smoother()
    smoother -= smoother @ basis @ basis.T
    restored = _at_full_size(residuals, basis, group_of_row)
    null_edges = []
    for _ in track(range(nulls), "Sign flips"):
        signs = rng.choice([-1.0, 1.0], group_of_row.max() + 1)[group_of_row, None]
        null_edges.append(sheaf.edge_energies(smoother @ (signs * restored)))
    return GluingTest(sheaf, smoother @ residuals, np.array(null_edges), share)


def _affine_basis(host: Floats) -> Floats:
    """Orthonormal columns that span every affine function of the rows, (rows, rank + 1)."""
    coordinates = standardised_pca(host, host.shape[1]).transform(host)
    return np.linalg.qr(np.column_stack([coordinates, np.ones(len(host))]))[0]


def _at_full_size(residuals: Floats, basis: Floats, group_of_row: Ints) -> Floats:
    """Residuals rescaled to the size of the noise that left them.

    With 768 features and 1080 rows the regression absorbs 71% of the noise, and smears the noisy
    rows' share over the quiet ones. The null regresses again, so it needs what went in. Within a
    group the same holds for each eigenvector of its block of the hat matrix.
    """
    order = np.argsort(group_of_row)
    members = np.split(order, np.cumsum(np.bincount(group_of_row))[:-1])
    axes = [np.linalg.eigh(basis[rows] @ basis[rows].T)[1] for rows in members]
    basis, restored = basis.copy(), residuals.copy()
    for rows, turn in zip(members, axes, strict=True):
        basis[rows], restored[rows] = turn.T @ basis[rows], turn.T @ restored[rows]
    observed = np.vecdot(restored, restored)
    restored *= np.sqrt(_noise_gain(observed, basis))[:, None]
    for rows, turn in zip(members, axes, strict=True):
        restored[rows] = turn @ restored[rows]
    return restored


def _noise_gain(observed: Floats, basis: Floats) -> Floats:
    """Solve diag(M · diag(gain · observed) · M) = observed, with M = I − basis basisᵀ.

    The start, 1 / (1 − leverage), is right if all rows are equally noisy.
    """
    leverage = np.vecdot(basis, basis)
    gain = np.where(leverage < 1 - 1e-8, 1 / np.maximum(1 - leverage, 1e-8), 0)
    for _ in range(_GAIN_ROUNDS):
        noise = gain * observed
        weighted = basis * np.sqrt(noise)[:, None]
        left = noise * (1 - 2 * leverage) + np.vecdot(basis @ (weighted.T @ weighted), basis)
        gain *= np.divide(observed, left, out=np.ones_like(left), where=left > 0)
        if np.abs(gain * observed - noise).sum() <= 1e-3 * noise.sum():
            break
    return gain


@dataclass(frozen=True)
class PenaltyCurve:
    """Held-out squared error against the penalty, in units of the targets' variance."""

    penalties: Floats
    errors: Floats  #: (folds, penalties)

    @property
    def best(self) -> float:
        return float(self.penalties[self.errors.mean(axis=0).argmin()])


def cross_validate_penalty(
    host: ArrayLike,
    guest: ArrayLike,
    rng: np.random.Generator,
    penalties: Sequence[float] = PENALTIES,
    *,
    groups: ArrayLike | None = None,
    folds: int = 5,
    patches: int = 6,
    dimension: int = 16,
) -> PenaltyCurve:
    """Score `Sheaf.fit` at each penalty. Each fold refits the components and the cover."""
    if not len(penalties):
        raise LrhnbError("Give at least one penalty to score.")
    host, guest = as_pair(host, guest)
    fold_of_row = assign_folds(related_rows(host, guest, groups=groups), folds, rng)
    errors = []
    for fold in track(range(folds), "Folds"):
        out = fold_of_row == fold
        sheaf = build_sheaf(host[~out], guest[~out], rng, patches=patches, dimension=dimension)
        held_out = sheaf.locate(host[out], guest[out])
        errors.append([held_out.errors(sheaf.fit(penalty)).mean() for penalty in penalties])
    return PenaltyCurve(np.array(penalties), np.array(errors))
