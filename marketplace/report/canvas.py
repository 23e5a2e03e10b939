"""The look of the figures that `reproduce` and `audit` draw with matplotlib."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marketplace.plot import COLOURS


def canvas(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.6, 3.3), **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure that needs no display, and its axes row by row. `size` is each one's, in inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(np.ravel(figure.subplots(rows, columns, squeeze=False, **options)))
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.set_prop_cycle(color=COLOURS)
        each.grid(color="#e5e7eb", linewidth=0.6)
        each.set_axisbelow(True)
    return figure, axes


def legend_below(figure: Figure, **style: Any) -> None:
    """The first panel's legend, for all panels. Inside one, its markers would pass for data."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    style = {"ncols": int(figure.get_figwidth() / 1.4), "frameon": False} | style
    figure.legend(handles, labels, loc="outside lower center", **style)
