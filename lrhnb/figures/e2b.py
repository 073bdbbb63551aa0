"""Figures of the chapter `e2b`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from lrhnb.arrays import Floats
from lrhnb.figures.theme import FRACTURES, LRH, NULL, OBSERVED, SECOND, band, canvas, legend_below
from lrhnb.protocol.thresholds import E2bThresholds


def exponent_curve(
    exponents: Floats,
    curve: Floats,
    nonsense: Floats,
    limits: E2bThresholds,
    interval: tuple[Floats, Floats] | None = None,
) -> Figure:
    """Mean |cos| against p. `nonsense` holds one curve for each draw of random word pairs."""
    figure, axes = canvas(height=4.2)
    axes.plot(exponents, curve, ".-", color=OBSERVED, label="real concepts", zorder=3)
    if interval is not None:
        axes.fill_between(
            exponents, *interval, color=OBSERVED, alpha=0.2, lw=0, label="their 95% interval"
        )
    axes.plot(exponents, nonsense.mean(axis=0), color=NULL, label="nonsense: mean and range")
    axes.fill_between(exponents, nonsense.min(0), nonsense.max(0), color=NULL, alpha=0.25, lw=0)
    band(axes, 1 - limits.max_offset, 1 + limits.max_offset, LRH, "LRH: minimum in here", axis="x")
    heights = np.full(2, curve.min() * (1 + limits.min_rise))
    axes.plot(limits.probes, heights, "^", color=LRH, ms=7, label="LRH: curve above these")
    read = (exponents >= limits.window[0]) & (exponents <= limits.window[1])
    axes.hlines(
        curve[read].min() * (1 + limits.fracture_variation),
        *limits.window,
        color=FRACTURES,
        linestyle="--",
        label="fractures: curve stays below this",
    )
    for edge in (1 - limits.fracture_offset, 1 + limits.fracture_offset):
        axes.axvline(edge, color=FRACTURES, ls=":", label="fractures: or minimum outside these")
    axes.set(xlabel="Exponent p (0 is Euclidean, 1 is causal)", ylim=(0, None))
    axes.set(ylabel="Mean |cos| of separable pairs")
    # Far from p = 1 the curves can soar, which would flatten the part that the rule reads.
    axes.set_ylim(top=min(axes.get_ylim()[1], 2 * max(*curve[read], heights[0], 0.6 * curve[0])))
    legend_below(figure)
    return figure


def control_curves(table: pd.DataFrame) -> Figure:
    """The real curve and each control's, from the columns of e2b.csv."""
    figure, axes = canvas(height=3.6)
    looks = {
        "mean_abs_cos": ("real concepts", OBSERVED, "-"),
        "ledoit_wolf": ("real, with Ledoit–Wolf", SECOND, "--"),
        "nonsense": ("nonsense concepts", NULL, "-"),
        "shuffled": ("shuffled unembedding", NULL, ":"),
        "random_metric": ("random metric", NULL, "-."),
    }
    for column, (label, colour, style) in looks.items():
        axes.semilogy(table.p, table[column], style, color=colour, label=label)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.set(xlabel="Exponent p (0 is Euclidean, 1 is causal)")
    axes.set(ylabel="Mean |cos| of separable pairs")
    legend_below(figure)
    return figure
