"""Small multiples: one panel for each concept."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrhnb.figures.theme import canvas, plain


def concept_panels(
    names: Sequence[str], xlabel: str, ylabel: str, **options: bool
) -> tuple[Figure, list[Axes]]:
    """A titled panel for each name, five to a row. `options` go to `Figure.subplots`."""
    columns = min(5, len(names))
    rows = math.ceil(len(names) / columns)
    figure, grid = canvas(rows, columns, 1.1 * rows + 1.2, squeeze=False, **options)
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
