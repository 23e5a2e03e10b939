"""The look that all charts share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

BLUE, ORANGE, GREY = "#1f5fa8", "#c2571a", "#6b7280"
COLOURS = (BLUE, ORANGE, "#2e8b57", "#8452a8", GREY, "#b8860b")
REPORT_SIZE = (4.4, 3.3)  # In inches. A wider chart's text would be too small on a phone.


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


def tick(value: float, _position: float = 0) -> str:
    """A short label for an axis, such as 0.25, 20k or 3bn."""
    if abs(value) < 1000:
        return f"{round(value, 12) + 0:g}"  # A tick at zero can be off by a rounding error.
    return EngFormatter(sep="")(value).replace("G", "bn").replace("T", "tn")


def legend_below(figure: Figure, **style: Any) -> None:
    """The first panel's legend, for all panels. Inside one, its markers would pass for data."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    style = {"ncols": int(figure.get_figwidth() / 1.4), "frameon": False} | style
    figure.legend(handles, labels, loc="outside lower center", **style)
