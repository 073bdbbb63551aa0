"""Figures of the chapter `metric`."""

from collections.abc import Mapping

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from lrhnb.arrays import Floats
from lrhnb.figures.concept_matrix import concept_heatmap
from lrhnb.figures.theme import NULL, OBSERVED, SEQUENTIAL, canvas
from lrhnb.protocol.directions import Separable
from lrhnb.protocol.metric import Spectrum


def spectrum(spectrum: Spectrum) -> Figure:
    """The covariance's eigenvalues, against the flat spectrum of a round cloud."""
    figure, axes = canvas(height=3)
    ranks = np.arange(1, spectrum.rank + 1)
    axes.semilogy(ranks, spectrum.values, ".-", color=OBSERVED, ms=3, label="the vocabulary")
    axes.axhline(spectrum.values.mean(), color=NULL, ls="--", label="a round cloud of equal size")
    axes.set(xlabel="Principal axis, widest first", ylabel="Variance along the axis")
    axes.legend()
    return figure


def heatmaps(geometries: Mapping[str, Floats], separable: Separable) -> Figure:
    """|cos| between concepts: the first geometry large, and the others beside it."""
    figure, placeholder = canvas(height=5.1)
    placeholder.remove()
    main, *others = geometries
    panels = figure.subplot_mosaic([[main, other] for other in others], width_ratios=[2.1, 1])
    # A square-root scale, since the cosines that matter are those near 0.1.
    scale = PowerNorm(0.5, 0, 1)
    for name, axes in panels.items():
        image = concept_heatmap(
            axes, np.abs(geometries[name]), separable, name == main, cmap=SEQUENTIAL, norm=scale
        )
        axes.set_title(f"{name.capitalize()} metric")
    ticks = [0, 0.01, 0.05, 0.1, 0.25, 0.5, 1]
    label = "|cos| between two concepts (dotted pairs are not separable)"
    figure.colorbar(
        image,
        ax=figure.axes,
        location="bottom",
        shrink=0.6,
        aspect=35,
        label=label,
        ticks=ticks,
        format="{x:g}",
    )
    return figure
