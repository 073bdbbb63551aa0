"""Is a cloud's strongest loop more than a Gaussian of its shape would show?"""

from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError
from lrhnb.geometry.homology import Barcode, barcode, limited_cloud, loop_rows
from lrhnb.geometry.pca import fit_pca
from lrhnb.geometry.shapes import random_frame
from lrhnb.progress import track

MAX_SAMPLE = 2000
MAX_NULLS = 9999
_MIN_POINTS = 10


@dataclass(frozen=True)
class LoopTest:
    """The largest death / birth of a loop, beside the same statistic on Gaussian clouds."""

    bars: Barcode  #: of the subsample, in principal coordinates; `rows` index the input
    null: Floats  #: (nulls,)
    coordinates: Floats  #: (rows, dimension), the principal coordinates of every input row

    @property
    def ratio(self) -> float:
        return self.bars.largest_ratio

    @property
    def p_values(self) -> Floats:
        """For each loop, the chance that a Gaussian has any as strong."""
        ratios = self.bars.h1[:, 1] / self.bars.h1[:, 0]
        return (1 + (self.null >= ratios[:, None]).sum(axis=1)) / (1 + len(self.null))

    @property
    def p_value(self) -> float:
        return float(self.p_values.min(initial=1.0))

    def loop(self, bar: int = 0) -> Ints:
        """The input rows around a loop, in order. Bar 0 is the strongest."""
        return loop_rows(self.coordinates, self.bars, bar)


def loop_test(
    points: ArrayLike,
    rng: np.random.Generator,
    *,
    dimension: int = 10,
    sample: int = 400,
    nulls: int = 99,
) -> LoopTest:
    """Test the distinct rows of `points` for a loop, in their first principal components.

    Given its sample covariance, a Gaussian cloud's principal coordinates are a uniformly random
    orthonormal frame, scaled. The null draws such frames, so the test is exact for a Gaussian of
    any spectrum. Data and nulls alike are cut to `sample` random rows after that.
    """
    if not (_MIN_POINTS <= sample <= MAX_SAMPLE and 1 <= nulls <= MAX_NULLS):
        raise LrhnbError(
            f"Choose a sample of {_MIN_POINTS} to {MAX_SAMPLE} points, and 1 to {MAX_NULLS} nulls."
        )
    cloud, rows = limited_cloud(points)
    if len(rows) < _MIN_POINTS:
        raise LrhnbError(
            f"The test needs {_MIN_POINTS} distinct points, and there are {len(rows)}. Add points."
        )
    pca = fit_pca(cloud[rows], dimension)
    coordinates = pca.transform(cloud)
    chosen = np.sort(rng.permutation(rows)[:sample])
    bars = barcode(coordinates[chosen], MAX_SAMPLE)
    scales = np.sqrt(pca.variances * (len(rows) - 1))
    twins = (random_frame(len(rows), len(scales), rng)[:sample] * scales for _ in range(nulls))
    in_threads = Parallel(n_jobs=-1, prefer="threads", return_as="generator")
    drawn = in_threads(delayed(barcode)(twin, MAX_SAMPLE) for twin in twins)
    null = np.array([twin.largest_ratio for twin in track(drawn, "Gaussian clouds", nulls)])
    return LoopTest(replace(bars, rows=chosen[bars.rows]), null, coordinates)
