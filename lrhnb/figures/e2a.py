"""The figure of the chapter `e2a`."""

import numpy as np
from matplotlib.figure import Figure

from lrhnb.arrays import Floats
from lrhnb.figures.theme import FRACTURES, LRH, NULL, OBSERVED, band, canvas, legend_below
from lrhnb.protocol.thresholds import E2aThresholds


def drift(
    cos_1: Floats,
    cos_2: Floats,
    random_drift: Floats,
    nonsense_drift: Floats,
    surrogates: Floats,
    limits: E2aThresholds,
) -> Figure:
    """The two halves' cosines against each other, and their drift against the controls."""
    figure, (left, right) = canvas(1, 2, height=4.1)
    bound, allowed = limits.max_cosine, limits.max_drift
    x = np.linspace(-bound, bound, 201)
    low, high = np.maximum(x - allowed, -bound), np.minimum(x + allowed, bound)
    left.fill_between(x, low, high, color=LRH, alpha=0.2, linewidth=0)
    left.axline((0, 0), slope=1, color=NULL, linewidth=0.6)
    left.scatter(cos_1, cos_2, s=7, color=OBSERVED, linewidths=0)
    left.set(xlabel="Cosine in the first half", ylabel="Cosine in the second half")
    left.set_title("Each separable pair")

    start, end = max(min(1e-4, surrogates.min() / 10), 1e-12), max(0.5, 2 * limits.fracture_drift)
    right.ecdf(np.maximum(np.abs(cos_1 - cos_2), start), color=OBSERVED, label="concept pairs")
    right.ecdf(np.maximum(random_drift, start), color=NULL, ls=":", label="random directions")
    right.ecdf(np.maximum(nonsense_drift, start), color=NULL, label="nonsense concepts")
    middle, spread = surrogates.mean(), 2 * surrogates.std()
    label = "surrogates' median ± 2 SD"
    right.errorbar(middle, 0.5, xerr=spread, fmt="D", color="#444444", ms=3, capsize=3, label=label)
    band(right, start, allowed, LRH, "a pair passes for the LRH", axis="x")
    band(right, limits.fracture_drift, end, FRACTURES, "fractures, if the median is here", axis="x")
    right.set(xscale="log", xlim=(start, end), xlabel="Drift |Δcos|")
    right.set(ylabel="Share of pairs that drift less", title="Drift against the controls")
    legend_below(figure)
    return figure
