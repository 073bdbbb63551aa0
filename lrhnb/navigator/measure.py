"""Conditions scored on the same items, and 95% intervals for the differences between them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError


class Difference(NamedTuple):
    change: float
    low: float
    high: float


@dataclass(frozen=True)
class Measure:
    """One number for each item and condition. Its value is Σ items / Σ weights."""

    items: pd.DataFrame  #: (items, conditions)
    rates: dict[str, float]
    weights: Floats | None = None
    is_share: bool = False

    def value(self, condition: str) -> float:
        total = len(self.items) if self.weights is None else self.weights.sum()
        return float(self.items[condition].sum() / total)

    def difference(self, condition: str, baseline: str = "host") -> Difference:
        """`condition` minus `baseline`, with its paired 95% interval."""
        differences = (self.items[condition] - self.items[baseline]).to_numpy()
        if self.is_share:
            return share_difference(differences)
        return mean_difference(differences, self.weights)

    def table(self) -> pd.DataFrame:
        """By condition: `rate`, `value`, and `change`, `low` and `high` against the host."""
        rows = {
            name: {"rate": self.rates.get(name, 0.0), "value": self.value(name)}
            | (Difference(0.0, 0.0, 0.0) if name == "host" else self.difference(name))._asdict()
            for name in self.items.columns
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("condition")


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
