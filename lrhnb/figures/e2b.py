"""The figure of the chapter `e2b`."""

import numpy as np
from matplotlib.figure import Figure

from lrhnb.arrays import Floats
from lrhnb.figures.theme import FRACTURES, LRH, NULL, OBSERVED, band, canvas, legend_below
from lrhnb.protocol.thresholds import E2bThresholds


def exponent_curve(
    exponents: Floats, curve: Floats, nonsense: Floats, limits: E2bThresholds
) -> Figure:
    """Mean |cos| against p. `nonsense` holds one curve for each draw of random word pairs."""
    figure, axes = canvas(height=4.2)
    axes.plot(exponents, curve, ".-", color=OBSERVED, label="real concepts", zorder=3)
    axes.plot(exponents, nonsense.mean(axis=0), color=NULL, label="nonsense: mean and range")
    axes.fill_between(exponents, nonsense.min(0), nonsense.max(0), color=NULL, alpha=0.25, lw=0)
    band(axes, 1 - limits.max_offset, 1 + limits.max_offset, LRH, "LRH: minimum in here", axis="x")
    heights = np.full(2, curve.min() * (1 + limits.min_rise))
    axes.plot(limits.probes, heights, "^", color=LRH, ms=7, label="LRH: curve above these")
    axes.hlines(
        curve.min() * (1 + limits.fracture_variation),
        *limits.window,
        color=FRACTURES,
        linestyle="--",
        label="fractures: curve stays below this",
    )
    for edge in (1 - limits.fracture_offset, 1 + limits.fracture_offset):
        axes.axvline(edge, color=FRACTURES, ls=":", label="fractures: or minimum outside these")
    axes.set(xlabel="Exponent p (0 is Euclidean, 1 is causal)", ylim=(0, None))
    axes.set(ylabel="Mean |cos| of separable pairs")
    legend_below(figure)
    return figure
