"""Steering curves over a grid of magnitudes κ, and what E1 reads from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError
from lrhnb.protocol.thresholds import E1Thresholds


def grid(start: float, stop: float, step: float) -> Floats:
    """From `start` to `stop` inclusive, with exact decimals: 0.9, never 0.9000000000000001."""
    steps = np.arange(int(round((stop - start) / step, 9)) + 1)
    return np.round(start + step * steps, 12) + 0.0


@dataclass(frozen=True)
class Curves:
    """Every concept's logit ℓ(κ), while one direction is added."""

    kappas: Floats  #: increasing, with 0 among them
    mean: Floats  #: over contexts, (kappas, concepts)
    error: Floats  #: the standard error over contexts, (kappas, concepts)

    @classmethod
    def over_contexts(cls, kappas: Floats, logits: Floats) -> "Curves":
        """Summarise `logits` of shape (kappas, contexts, concepts)."""
        if logits.shape[1] < 2 or 0 not in kappas:
            raise LrhnbError("A curve needs at least two contexts, and κ = 0 in its grid.")
        error = logits.std(axis=1, ddof=1, dtype=np.float64) / np.sqrt(logits.shape[1])
        return cls(kappas, logits.mean(axis=1, dtype=np.float64), error)

    @property
    def change(self) -> Floats:
        """ℓ(κ) − ℓ(0), (kappas, concepts)."""
        return self.mean - self.mean[self.kappas == 0]

    def table(
        self, site: str, direction: str, names: Sequence[str], target: int, off_target: int | None
    ) -> pd.DataFrame:
        """The two curves that the protocol measures, as rows of e1.csv."""
        columns: dict[str, Any] = {"site": site, "direction": direction, "concept": names[target]}
        columns["off_target"] = None if off_target is None else names[off_target]
        columns["kappa"] = self.kappas
        for role, index in {"target": target, "off_target": off_target}.items():
            for suffix, values in {"logit": self.mean, "se": self.error}.items():
                columns[f"{role}_{suffix}"] = np.nan if index is None else values[:, index]
        return pd.DataFrame(columns)


@dataclass(frozen=True)
class Outcome:
    """One concept's sweep, as the two rules see it."""

    kappa_star: float | None  #: where monotonicity breaks, if it does
    first_leak: float | None  #: the smallest |κ| at which the off-target is over the bound
    max_leakage: float | None  #: None when the concept has no off-target

    @property
    def leaks_before_break(self) -> bool:
        if self.kappa_star is None or self.first_leak is None:
            return False
        return self.first_leak <= abs(self.kappa_star)


def first_break(kappas: Floats, logit: Floats, error: Floats, limits: E1Thresholds) -> float | None:
    """κ*: the first point of the break nearest 0, walking outward along each arm.

    A break is a run of points that lie too far on the wrong side of the running extreme: below
    the highest so far for κ > 0, and above the lowest so far for κ < 0.
    """
    breaks = []
    for sign in (1, -1):
        arm = np.flatnonzero(sign * kappas >= 0)[::sign]
        rising = sign * logit[arm]
        fall = np.maximum.accumulate(rising) - rising
        astray = np.round(fall - limits.break_errors * error[arm], 12) > 0
        for start in np.flatnonzero(astray[: max(0, len(arm) - limits.break_points + 1)]):
            if astray[start : start + limits.break_points].all():
                breaks.append(float(kappas[arm[start]]))
                break
    return min(breaks, key=abs, default=None)


def judge(curves: Curves, target: int, off_target: int | None, limits: E1Thresholds) -> Outcome:
    """Read κ* from the target's curve, and the leakage from the off-target's."""
    kappas = curves.kappas
    kappa_star = first_break(kappas, curves.mean[:, target], curves.error[:, target], limits)
    if off_target is None:
        return Outcome(kappa_star, None, None)
    leakage = np.round(np.abs(curves.change[:, off_target]), 12)
    over = np.abs(kappas[leakage > limits.max_leakage])
    return Outcome(kappa_star, float(over.min()) if len(over) else None, float(leakage.max()))
