"""Several Monte Carlo tests of one statistic, each a row with its null in grey."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrhnb.arrays import Floats
from lrhnb.figures.theme import NULL, OBSERVED, SECOND, canvas, legend_below


def strip(axes: Axes, values: Floats, row: int, colour: str, label: str | None = None) -> None:
    """`values` along the x axis, spread a little about the height `row`."""
    heights = row + np.linspace(-0.22, 0.22, len(values))
    size = 12 if len(values) < 200 else 5
    axes.scatter(values, heights, size, colour, alpha=0.6, linewidths=0, label=label)


def null_rows(
    tests: Mapping[str, tuple[float, Floats]], level: float, statistic: str, null_name: str
) -> Figure:
    """Each test is (observed, null). A band marks the values that would give p < `level`."""
    figure, axes = canvas(height=1.3 + 0.5 * len(tests))
    end = 1.05 * max(max(observed, null.max()) for observed, null in tests.values())
    for row, (observed, null) in enumerate(tests.values()):
        p_just_above = np.arange(1, len(null) + 1) / (len(null) + 1)
        cut = np.sort(null)[::-1][p_just_above < level].min(initial=end)
        strip(axes, null, row, NULL, null_name)
        label = f"p < {level:g}"
        axes.fill_between([cut, end], row - 0.35, row + 0.35, fc=SECOND, alpha=0.13, label=label)
        axes.plot(observed, row, "D", color=OBSERVED, markersize=7, label="observed")
    axes.set_yticks(range(len(tests)), list(tests))
    axes.set(xlabel=statistic, xlim=(None, end), ylim=(len(tests) - 0.5, -0.5))
    legend_below(figure)
    return figure
