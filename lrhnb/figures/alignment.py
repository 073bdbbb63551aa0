"""Figures of the chapter `alignment`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lrhnb.arrays import Floats, Ints
from lrhnb.figures.theme import (
    LRH,
    NULL,
    OBSERVED,
    PALETTE,
    SECOND,
    SEQUENTIAL,
    band,
    canvas,
    legend_below,
)
from lrhnb.geometry.fibre import PAPER_CKA, PAPER_SHARE
from lrhnb.geometry.layer_map import LayerMap
from lrhnb.geometry.mask import HeldOut

_COLOURS = {"real": OBSERVED, "lexical": SECOND}


def recipes_figure(printed: pd.DataFrame, controlled: pd.DataFrame) -> Figure:
    """Three statistics for each run, by the paper's recipe and with controls."""
    heights = [len(printed), len(controlled)]
    figure, axes = canvas(
        2, 3, 1.9 + 0.3 * sum(heights), sharex=True, sharey="row", height_ratios=heights
    )
    panels = (
        ("As printed", printed, ("cka", "matched", "share")),
        ("With controls", controlled, ("cka_debiased", "retrieval", "share")),
    )
    titles = {
        "cka": "CKA",
        "cka_debiased": "Debiased CKA",
        "matched": "Matched in sample",
        "retrieval": "Retrieved when held out",
        "share": "Share that the mask keeps",
    }
    for row, (name, table, columns) in zip(axes, panels, strict=True):
        colours = [_COLOURS.get(run, NULL) for run in table.index]
        for panel, column in zip(row, columns, strict=True):
            bars = panel.barh(table.index, table[column], color=colours, height=0.65)
            panel.bar_label(bars, [f"{round(x, 2) + 0:.2f}" for x in table[column]], padding=3)
            panel.set(title=titles[column], xlim=(0, 1.2), xticks=[0, 0.5, 1])
        row[0].invert_yaxis()
        row[0].set_ylabel(name, fontweight="bold")
    figure.align_ylabels()
    band(axes[0, 0], PAPER_CKA, 1, LRH, "what the paper counts as success", axis="x")
    band(axes[0, 2], *PAPER_SHARE, LRH, axis="x")
    legend_below(figure)
    return figure


def length_figure(lengths: Ints, plain: Floats, pooled: Floats) -> Figure:
    """The size of each text's mean state against its length, with and without the first token."""
    figure, axes = canvas(height=2.9)
    for means, colour, label in ((plain, SECOND, "every token"), (pooled, OBSERVED, "controlled")):
        sizes = np.linalg.norm(means, axis=1)
        axes.scatter(lengths, sizes, s=9, alpha=0.4, linewidth=0, color=colour, label=label)
    axes.set(xlabel="Length of the text (tokens)", ylabel="Norm of the host's mean state")
    axes.set_ylim(bottom=0)
    axes.legend(title="Mean over", markerscale=2)
    return figure


def plans_figure(runs: Mapping[str, HeldOut]) -> Figure:
    """One fold's transport plan for each run, on one logarithmic scale."""
    figure, axes = canvas(1, len(runs), 3.5, squeeze=False)
    relative = {name: run.plan * run.plan.size for name, run in runs.items()}
    largest = max(plan.max() for plan in relative.values())
    for panel, (name, plan) in zip(axes[0], relative.items(), strict=True):
        shades = sns.color_palette(SEQUENTIAL, as_cmap=True)
        image = panel.imshow(
            plan.clip(0.1), shades, "log", vmin=0.1, vmax=largest, interpolation="nearest"
        )
        panel.set(title=f"{name.capitalize()} pairs", xlabel="Guest's row in the fold")
    axes[0, 0].set_ylabel("Host's row in the fold")
    figure.colorbar(image, ax=axes[0], label="Mass (1 = spread evenly)", shrink=0.85)
    return figure


def retrieval_figure(by_weight: pd.DataFrame, by_dimension: pd.DataFrame, chance: float) -> Figure:
    """Retrieval against λ (columns `normalised` and `raw`) and against the dimension (by run)."""
    figure, (left, right) = canvas(1, 2, 3.5)
    places = np.arange(len(by_weight))
    left.plot(places, by_weight["normalised"], "o-", color=OBSERVED, label="real")
    left.plot(places, by_weight["raw"], "s-", color=PALETTE[2], label="real, G in raw units")
    left.set_xticks(places, [f"{weight:g}" for weight in by_weight.index])
    left.set(xlabel="λ, the weight of the covariance in G", ylabel="Held-out retrieval, top 1")
    if "lexical" in by_dimension:
        left.axhline(by_dimension["lexical"].iloc[-1], color=SECOND, linestyle="--")
    for run, curve in by_dimension.items():
        right.plot(curve, "o-" if run == "real" else "o--", color=_COLOURS[str(run)], label=run)
    right.axhline(chance, color=NULL, label="chance")
    right.set(xlabel="Dimension of the common space", xscale="log", ylim=(-0.03, 1.03))
    right.set_xticks(by_dimension.index, [str(size) for size in by_dimension.index])
    right.minorticks_off()
    left.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    right.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below(figure, 4)
    return figure


def layer_map_figure(layers: LayerMap, used: Sequence[int], searched: Sequence[int]) -> Figure:
    """Debiased CKA for every pair of layers. A pair that does not beat the null is grey."""
    figure, axes = canvas(height=3.6)
    shades = sns.color_palette(SEQUENTIAL, as_cmap=True).with_extremes(bad=NULL)
    values = np.ma.masked_where(layers.p_values > 0.05, layers.values)
    image = axes.imshow(values, shades, aspect="auto", origin="lower", vmin=0, vmax=1)
    for (host, guest), marker, label in (
        (used, "o", "used in this book"),
        (searched, "X", "best on half of the texts"),
    ):
        axes.scatter(guest, host, 70, "white", marker=marker, edgecolor="black", label=label)
    axes.set(xlabel="Guest: blocks passed", ylabel="Host: blocks passed")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    figure.colorbar(image, label="Debiased CKA")
    legend_below(figure)
    return figure
