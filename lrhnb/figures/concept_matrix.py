"""A concept × concept matrix as a heatmap."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from lrhnb.arrays import Floats
from lrhnb.figures.theme import plain
from lrhnb.protocol.directions import Separable


def concept_heatmap(
    axes: Axes, matrix: Floats, separable: Separable, labelled: bool = True, **colours: Any
) -> AxesImage:
    """Draw `matrix` with a dot on each pair that is not separable. Columns go by row number."""
    image = axes.imshow(matrix, **colours)
    count = len(separable.names)
    rows, columns = np.nonzero(~separable.mask & ~np.eye(count, dtype=bool))
    size = 9 if labelled else 2
    axes.scatter(columns, rows, s=size, c="black", edgecolors="white", linewidths=size / 20)
    if labelled:
        font = min(7.5, 220 / count)
        numbers = [str(number + 1) for number in range(count)]
        names = [f"{plain(name)}  {n}" for name, n in zip(separable.names, numbers, strict=True)]
        axes.set_yticks(range(count), names, fontsize=font)
        axes.set_xticks(range(count), numbers, fontsize=font - 1)
    else:
        axes.set(xticks=[], yticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color="#cccccc")
    return image
