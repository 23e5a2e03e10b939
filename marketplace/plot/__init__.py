"""Small charts as plain SVG, for the report and the model card. `plot.html` has the markup."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from marketplace.pages import templates

BLUE, ORANGE, GREY = "#1f5fa8", "#c2571a", "#6b7280"
COLOURS = (BLUE, ORANGE, "#2e8b57", "#8452a8", GREY, "#b8860b")
# In the chart's own units. A wider chart's text would be too small on a phone.
_WIDTH, _LETTER, _LINE, _ROW = 420, 7.5, 18, 40
_TEMPLATES = templates(__name__)


def tick(value: float) -> str:
    """A short label for an axis, such as 0.25, 20k or 3bn."""
    power = min(int(math.log10(max(abs(value), 1))) // 3, 4)
    # A tick at zero can be off by a rounding error.
    return f"{round(value / 1000**power, 12) + 0:.10g}{('', 'k', 'M', 'bn', 'tn')[power]}"


def percent(value: float) -> str:
    return f"{tick(100 * value)}%"


@dataclass(frozen=True)
class Mark:
    """A `rule` has only x or only y. A `band` is the area within its points."""

    kind: Literal["line", "dots", "trace", "band", "span", "rule", "cross", "disc", "ring", "text"]
    x: ArrayLike = ()
    y: ArrayLike = ()
    colour: str = BLUE
    label: str = ""  # in the legend, or for `text` in its place
    dashed: bool = False


@dataclass(frozen=True)
class Axis:
    title: str = ""
    show: Callable[[float], str] = tick
    span: tuple[float, float] | None = None  # if it is not to follow the marks
    from_zero: bool = False
    whole: bool = False  # whether only whole numbers are ticks
    rows: Sequence[Sequence[str]] = ()  # the lines of text at 0, 1 and so on, in place of ticks

    def ends(self, values: np.ndarray) -> tuple[float, float]:
        if self.span or self.rows:
            return self.span or (len(self.rows) - 0.5, -0.5)
        values = np.append(values[np.isfinite(values)], [0] * self.from_zero)
        low, high = (values.min(), values.max()) if len(values) else (0, 1)
        room = 0.06 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
        return low - room * (low != 0 or not self.from_zero), high + room

    def ticks(self, low: float, high: float, room: float, upright: bool) -> dict[float, list[str]]:
        """At round values, as many as have room."""
        if self.span or self.rows:
            return {number: list(lines) for number, lines in enumerate(self.rows)}
        least = math.floor(math.log10((high - low) / 8))
        steps = (size * 10.0**power for power in itertools.count(least) for size in (1, 2, 5))
        while True:
            if (step := next(steps)) < 1 and self.whole:
                continue
            places = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
            found = {place: [self.show(place)] for place in places.tolist()}
            widest = max((len(text) for [text] in found.values()), default=0)
            if room * step / (high - low) >= (28 if upright else _LETTER * (widest + 3)):
                return found


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)
    height: float = 210  # within the axes


def band(x: ArrayLike, low: ArrayLike, high: ArrayLike) -> list[Mark]:
    """Around a line, where its interval is known."""
    known = np.isfinite(both := np.array([x, low, high], dtype=float)).all(axis=0)
    x, low, high = both[:, known]
    around = Mark("band", np.append(x, x[::-1]), np.append(low, high[::-1]), BLUE, "90% interval")
    return [around] * bool(known.any())


def rows_plot(x: Axis, rows: Sequence[Sequence[str]], marks: list[Mark]) -> Plot:
    return Plot(x, Axis(rows=rows), marks, _ROW * len(rows))


def svg(title: str, *plots: Plot) -> Markup:
    """One below the other, with a legend of the marks that have labels."""
    ends = [
        [
            axis.ends(np.hstack([[], *(np.ravel(getattr(own, name)) for own in plot.marks)]))
            for name, axis in (("x", plot.x), ("y", plot.y))
        ]
        for plot in plots
    ]
    sides = [p.y.ticks(*y, p.height, True) for p, (_, y) in zip(plots, ends, strict=True)]
    widest = max(
        (len(line) for own in sides for lines in own.values() for line in lines), default=0
    )
    left, right = _LETTER * widest + 12 + _LINE * any(p.y.title for p in plots), _WIDTH - 14
    top, panels = 8.0, []
    for plot, (x_ends, y_ends), side in zip(plots, ends, sides, strict=True):
        bottom = top + plot.height
        x, y = _scale(x_ends, left, right), _scale(y_ends, bottom, top)
        below = plot.x.ticks(*x_ends, right - left, False)
        panels.append(
            {
                "plot": plot,
                "top": top,
                "bottom": bottom,
                "below": zip(x([*below]), below.values(), strict=True),
                "side": zip(y([*side]), side.values(), strict=True),
                "marks": [(own, x(own.x), y(own.y)) for own in plot.marks],
            }
        )
        top = bottom + 8 + 2 * _LINE * bool(below) + 4
    named = {own.label: own for p in plots for own in p.marks if own.label and own.kind != "text"}
    frame = {"width": _WIDTH, "height": top, "left": left, "right": right}
    template = _TEMPLATES.get_template("plot.html")
    return Markup(template.render(frame, title=title, panels=panels, legend=named, zip=zip))


def _scale(
    ends: tuple[float, float], start: float, end: float
) -> Callable[[ArrayLike], list[float]]:
    def placed(values: ArrayLike) -> list[float]:
        shares = (np.ravel(values) - ends[0]) / (ends[1] - ends[0])
        return (start + shares * (end - start)).round(1).tolist()

    return placed
