"""When to reflect, and how far."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError

Trigger: TypeAlias = Literal["curvature", "entropy", "always", "random"]


@dataclass(frozen=True, eq=False)
class Policy:
    """A trigger fires where its score exceeds τ. The host then keeps the share α of its own state.

    `curvatures` and `entropies` are the scores of validation tokens, from which τ is set. `seed`
    fixes the scores of the `random` trigger, which depend on nothing else but the text so far.
    """

    trigger: Trigger
    alpha: float
    rate: float
    seed: int
    curvatures: Floats
    entropies: Floats

    def __post_init__(self) -> None:
        check_policy(self.trigger, self.rate, self.alpha)

    @cached_property
    def threshold(self) -> float:
        """τ: the score that the share `rate` of validation tokens exceeds."""
        if self.trigger == "always":
            return -np.inf
        scores = {"curvature": self.curvatures, "entropy": self.entropies}
        return threshold_for(scores.get(self.trigger, np.array([0.0, 1.0])), self.rate)


def threshold_for(scores: Floats, rate: float) -> float:
    """The value that the share `rate` of `scores` exceeds. Rates 0 and 1 hold for any score."""
    if rate in (0, 1):
        return -np.inf if rate else np.inf
    return float(np.quantile(scores, 1 - rate))


def check_policy(trigger: str, rate: float, *alphas: float) -> None:
    """Refuse an unknown trigger, and a rate or an α that is not a share."""
    if trigger not in get_args(Trigger):
        raise LrhnbError(f"{trigger!r} is not a trigger. Use {', '.join(get_args(Trigger))}.")
    for name, share in [("rate", rate), *(("alpha", alpha) for alpha in alphas)]:
        if not 0 <= share <= 1:
            raise LrhnbError(f"The {name} is a share. Give a value from 0 to 1, not {share}.")
