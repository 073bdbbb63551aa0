"""Do the local maps between two models glue into one global linear map?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.geometry.checks import as_cloud, distinct_rows, related_rows
from lrhnb.geometry.pca import RANK_TOLERANCE
from lrhnb.geometry.regression import affine_basis, at_full_size
from lrhnb.geometry.sheaf import Sheaf, UnmeasurableError, sheaves
from lrhnb.progress import track

MAX_NULLS = 9999
MIN_GROUPS = 20
MAX_GROUP = 4096


@dataclass(frozen=True)
class GluingTest:
    """The energy of local maps fitted to what the best global map leaves unexplained."""

    sheaf: Sheaf
    residuals: Floats  #: (rows, outputs), what the global map leaves of the targets
    section: Floats  #: (patches, inputs + 1, outputs), the local maps fitted to them
    null_edges: Floats  #: (nulls, edges), each overlap's energy with the residuals' signs flipped

    @property
    def residual_share(self) -> float:
        """The part of the targets' variance that the global map leaves."""
        return float(np.square(self.residuals).sum() / np.square(self.sheaf.sample.targets).sum())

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
        return joint_p_value([self])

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
    """The distinct rows that `gluing_test` needs: one for each global and each local unknown.

    A narrow host needs two for each local one, so that rows can be held out.
    """
    local = patches * (min(dimension, width) + 1)
    return max(width + 1, local) + local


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
    """Test that guest = host · B + b + noise, for one matrix B of the host's full width.

    The global map is regressed out, each patch fits a map to the residuals, and the statistic is
    the sheaf's energy. Each null flips the residuals' signs and repeats both fits. Rows with the
    same label in `groups`, such as the tokens of a text, flip together, as do duplicates.

    Pass the host at its full width. Whatever a truncation drops looks like a local correction.
    """
    options = {"patches": patches, "dimension": dimension, "nulls": nulls}
    return gluing_tests(host, [guest], rng, groups=groups, covers=1, **options)[0][0]


def gluing_tests(
    host: ArrayLike,
    guests: Sequence[ArrayLike],
    rng: np.random.Generator,
    *,
    groups: ArrayLike | None = None,
    covers: int = 1,
    patches: int = 6,
    dimension: int = 16,
    nulls: int = 999,
) -> list[list[GluingTest]]:
    """`gluing_test` of each guest on each of several covers, as `result[guest][cover]`.

    The work at the host's full width is done once. The guests share their covers, and all the
    tests share their flips.
    """
    if not 1 <= nulls <= MAX_NULLS or covers < 1:
        raise LrhnbError(f"Choose from 1 to {MAX_NULLS} nulls, and at least 1 cover.")
    host = as_cloud(host, "The host array")
    atlases = sheaves(host, guests, rng, patches=patches, dimension=dimension)
    first = next(atlases)
    group_of_row = related_rows(host, *map(np.asarray, guests), groups=groups)
    _check_groups(group_of_row)
    basis, distinct = affine_basis(host), len(distinct_rows(host))
    if distinct < rows_needed(basis.shape[1] - 1, patches, dimension):
        raise UnmeasurableError(
            f"A global map on {host.shape[1]} features and local maps in {patches} patches fit "
            f"{distinct} distinct rows too well, whatever they hold. Pass "
            f"{rows_needed(host.shape[1], patches, dimension)} or more, such as aligned tokens "
            "with their texts as `groups`."
        )
    residuals = [_residuals(sheaf.sample.targets, basis) for sheaf in first]
    noises = at_full_size(residuals, basis, group_of_row)
    flips = [rng.integers(2, size=group_of_row.max() + 1) == 0 for _ in range(nulls)]
    tests: list[list[GluingTest]] = [[] for _ in guests]
    for atlas in track(islice(chain([first], atlases), covers), "Covers", covers):
        # Both fits are linear, so one matrix takes any flipped noise straight to its local maps.
        local = np.concatenate(atlas[0].smoother())
        both = (local - local @ basis @ basis.T).reshape(patches, -1, len(host))
        for row, sheaf, left, noise in zip(tests, atlas, residuals, noises, strict=True):
            flipped = (noise * (1.0 - 2 * flip)[group_of_row, None] for flip in flips)
            null = np.array([sheaf.edge_energies(both @ each) for each in flipped])
            row.append(GluingTest(sheaf, left, both @ left, null))
    return tests


def joint_p_value(on_covers: Sequence[GluingTest]) -> float:
    """The p-value of the total energy over one guest's covers from `gluing_tests`."""
    totals = np.sum([np.r_[test.energy, test.null] for test in on_covers], axis=0)
    return float(np.mean(totals >= totals[0]))


def _check_groups(group_of_row: Ints) -> None:
    sizes = np.bincount(group_of_row)
    if len(sizes) < MIN_GROUPS:
        raise UnmeasurableError(
            f"The rows form {len(sizes)} independent groups, and sign flips need {MIN_GROUPS}. "
            "Add texts."
        )
    if sizes.max() > MAX_GROUP:
        raise LrhnbError(f"A group has over {MAX_GROUP} rows. Take fewer rows from each.")


def _residuals(targets: Floats, basis: Floats) -> Floats:
    left = targets - basis @ (basis.T @ targets)
    # Rounding errors have patterns, but they are no obstruction.
    return left * (np.square(left).sum() >= RANK_TOLERANCE * np.square(targets).sum())
