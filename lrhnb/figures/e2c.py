"""The figure of the chapter `e2c`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lrhnb.arrays import Floats
from lrhnb.figures.theme import FRACTURES, LRH, NULL, OBSERVED, band, canvas, legend_below
from lrhnb.protocol.thresholds import E2cThresholds


def reweighting(
    cos_uniform: Floats,
    cos_frequency: Floats,
    growth: pd.DataFrame,
    shuffled: Sequence[float],
    limits: E2cThresholds,
) -> Figure:
    """The cosines under both weightings, and the share that agree against the corpus's size.

    `shuffled` holds that share for each shuffle of the whole corpus's counts among the tokens.
    """
    figure, (left, right) = canvas(1, 2, height=4)
    x = np.array([cos_uniform.min() - 0.02, cos_uniform.max() + 0.02])
    left.fill_between(x, x - limits.max_shift, x + limits.max_shift, color=LRH, alpha=0.13, lw=0)
    left.plot(x, x, color=NULL, linewidth=0.6, label="no shift")
    for shift in (-limits.fracture_shift, limits.fracture_shift):
        left.plot(x, x + shift, "--", color=FRACTURES, label="fractures: half the pairs beyond")
    left.scatter(cos_uniform, cos_frequency, s=7, color=OBSERVED, linewidths=0, zorder=3)
    left.set(xlabel="Cosine, tokens weighted equally", ylabel="Cosine, weighted by frequency")
    left.set(title="Each separable pair", xlim=x)

    right.semilogx(growth.tokens, growth.share_stable, "o-", color=OBSERVED, label="real counts")
    whole = np.full(len(shuffled), growth.tokens.max())
    right.plot(whole, shuffled, "D", color=NULL, ms=4, clip_on=False, label="shuffled counts")
    band(right, limits.min_share, 1, LRH, "passes for the LRH")
    right.set(xlabel="Tokens counted", ylabel=f"Share of pairs with |Δcos| < {limits.max_shift:g}")
    right.set(
        title="Against corpus size",
        ylim=(min(0.5, min([*growth.share_stable, *shuffled]) - 0.05), 1),
    )
    legend_below(figure)
    return figure
