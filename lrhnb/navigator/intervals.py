"""95% intervals for the difference between two conditions that were scored on the same items."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError


class Difference(NamedTuple):
    change: float
    low: float
    high: float


def mean_difference(differences: Floats, weights: Floats | None = None) -> Difference:
    """Σ differences / Σ weights, with Student's interval on the linearised ratio.

    An item is a question or a whole passage. A passage's tokens are not independent.
    """
    count = len(differences)
    if count < 2:
        raise LrhnbError("An interval needs at least two passages or questions. Give more.")
    weights = np.ones(count) if weights is None else weights
    change = float(differences.sum() / weights.sum())
    error = (differences - change * weights).std(ddof=1) / (weights.mean() * np.sqrt(count))
    margin = float(stats.t.ppf(0.975, count - 1) * error)
    return Difference(change, change - margin, change + margin)


def share_difference(differences: Floats) -> Difference:
    """The mean of differences in {−1, 0, 1}, with the interval of Agresti and Min (2005).

    Half an item is added to each cell of the 2 × 2 table. Without that, a few questions on which
    no answer changed would give an interval of no width.
    """
    count = len(differences) + 2
    gained, lost = (differences > 0).sum() + 0.5, (differences < 0).sum() + 0.5
    centre = float(gained - lost) / count
    margin = float(stats.norm.ppf(0.975) * np.sqrt(gained + lost - count * centre**2)) / count
    return Difference(float(differences.mean()), max(centre - margin, -1), min(centre + margin, 1))
