"""Small multiples: one panel for each concept."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrhnb.figures.theme import canvas, plain

_COLUMNS = 5


def concept_panels(names: Sequence[str], xlabel: str, ylabel: str) -> tuple[Figure, list[Axes]]:
    """A titled panel for each name."""
    columns = min(_COLUMNS, len(names))
    rows = math.ceil(len(names) / columns)
    figure, grid = canvas(rows, columns, 1.1 * rows + 1.2, squeeze=False)
    panels = list(grid.flat[: len(names)])
    for axes in grid.flat[len(names) :]:
        axes.remove()
    for index, (axes, name) in enumerate(zip(panels, names, strict=True)):
        lowest = index >= len(names) - columns
        axes.set_title(plain(name), fontsize=8)
        axes.tick_params(labelsize=7, labelbottom=lowest)
        if lowest:
            axes.set_xlabel(xlabel, labelpad=1, fontsize=8)
    figure.supylabel(ylabel, fontsize=10)
    return figure, panels


def same_scale(panels: Sequence[Axes]) -> None:
    """Give drawn panels one scale. Matplotlib's shared axes cost the square of their number."""
    corners = np.concatenate([axes.viewLim.get_points() for axes in panels])
    xlim, ylim = np.transpose([corners.min(axis=0), corners.max(axis=0)])
    for index, axes in enumerate(panels):
        axes.set(xlim=xlim, ylim=ylim)
        axes.tick_params(labelleft=index % _COLUMNS == 0)
