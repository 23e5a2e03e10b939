"""The model card's calibration and its scores by subgroup, from answers for held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from marketplace.card import Bin, Figure, Subgroup
from marketplace.learning.metrics import Metric, Predictions
from marketplace.selection.surrogate import Z_90
from marketplace.split import Split
from marketplace.tasks import task_of
from marketplace.tasks.counts import Counts

SHARE, ANY = (0.0, 1.0), (-math.inf, math.inf)  # the bounds of a figure
_BLOCKS, _FEWEST_UNITS = 10, 3  # that the jackknife leaves out in turn
_BIN_ROWS, _MOST_BINS = 30, 10
_MOST_CLASSES, _MOST_LEVELS = 30, 6


@dataclass(frozen=True)
class HeldOut:
    predictions: Predictions
    split: Split  # of the same rows
    least: int  # No figure is told of fewer rows.

    def figure(
        self, measure: Callable[[np.ndarray], float], rows: np.ndarray, bounds: tuple[float, float]
    ) -> Figure | None:
        """Its error is the jackknife's, which leaves out whole groups or stretches of time.

        That takes a twentieth of the bootstrap's work. A share gets Wilson's interval, for as many
        independent rows as would have that error, so that a perfect sample leaves doubt.
        """
        if len(rows) < self.least:
            return None
        units = self.split[rows := np.sort(rows)].units
        if (count := int(units.max()) + 1) < _FEWEST_UNITS:
            return None
        blocks = units * (parts := min(count, _BLOCKS)) // count
        value, left = measure(rows), [measure(rows[blocks != own]) for own in range(parts)]
        if not np.isfinite([value, *left]).all():
            return None
        value = float(np.clip(value, *bounds))
        reach = math.sqrt((parts - 1) * np.var(left)) * stdtrit(parts - 1, 0.95)
        ends = value - reach, value + reach
        if bounds == SHARE:
            worth = value * (1 - value) * (Z_90 / reach) ** 2 if reach > 1e-9 else count
            ends = _wilson(value, float(np.clip(worth, 1, len(rows))))
        low, high = np.clip(ends, *bounds)
        return Figure(value=value, low=min(low, value), high=max(high, value), rows=len(rows))

    def mean(
        self, values: np.ndarray, rows: np.ndarray, bounds: tuple[float, float]
    ) -> Figure | None:
        weights = self.predictions.row_weights
        return self.figure(lambda own: _mean(values, weights, own), rows, bounds)

    def calibration(self, estimates: np.ndarray, positive: int | None) -> list[Bin]:
        """Equal runs of the rows, in the order of their predictions."""
        own, task, bounds = self.predictions, task_of(self.predictions.layout), SHARE
        if positive is not None:
            said, seen = estimates[:, positive], own.y == positive
        elif task.discrete:
            said, seen = estimates.max(axis=1), own.y == estimates.argmax(axis=1)
        elif isinstance(task, Counts):
            (said, seen), bounds = task.counts(own.outputs, own.y), (0.0, math.inf)
        else:
            said, seen, bounds = np.array(task.answers(own.outputs)), own.targets, ANY
        count = int(np.clip(len(said) // max(_BIN_ROWS, self.least), 1, _MOST_BINS))
        return [
            Bin(predicted=_mean(said, own.row_weights, rows), observed=observed)
            for rows in np.array_split(np.argsort(said, kind="stable"), count)
            if (observed := self.mean(seen, rows, bounds))
        ]

    def classes(self) -> dict[str, Figure]:
        """The share of right answers, in the most common ones."""
        own = self.predictions
        groups = sorted(task_of(own.layout).groups(own.outputs, own.y), key=lambda g: -len(g[0]))
        right = own.classes == own.y
        return {
            str(place["label"]): found
            for rows, place in groups[:_MOST_CLASSES]
            if (found := self.mean(right, rows, SHARE))
        }

    def subgroups(self, metric: Metric, levels: dict[str, np.ndarray]) -> list[Subgroup]:
        """Small `levels` are pooled, with the next smallest if the rest would give them away."""
        ranked = sorted(levels, key=lambda name: -len(levels[name]))
        kept = [name for name in ranked[:_MOST_LEVELS] if len(levels[name]) >= self.least]
        if 0 < sum(len(levels[name]) for name in ranked[len(kept) :]) < self.least:
            kept = kept[:-1]
        groups = [(name, rows) for name, rows in levels.items() if name in kept]
        if rest := [levels[name] for name in ranked[len(kept) :]]:
            groups.append(("all others", np.concatenate(rest)))

        def score(rows: np.ndarray) -> float:
            return metric.measure(self.predictions[rows])

        return [
            Subgroup(name=name, rows=len(rows), score=self.figure(score, rows, metric.bounds))
            for name, rows in (groups if len(groups) > 1 else [])
        ]


def is_coded(cells: np.ndarray) -> bool:
    return cells.dtype.kind != "f" or len(np.unique(cells)) <= _MOST_LEVELS


def levels_of(cells: np.ndarray, spellings: dict[str, str]) -> dict[str, np.ndarray]:
    """The rows with each of a column's codes, or in each third of its numbers."""
    if cells.dtype.kind != "f":
        codes, numbers = np.unique(cells, return_inverse=True)
        gaps = cells == ""
        found = {spellings.get(c, c): numbers == n for n, c in enumerate(codes.tolist()) if c}
    elif (gaps := np.isnan(cells)).all() or is_coded(cells):
        found = {f"{code:.12g}": cells == code for code in np.unique(cells[~gaps])}
    else:
        low, high = _thirds(cells[~gaps])
        found = {
            f"below {low:.12g}": cells < low,
            f"{low:.12g} to {high:.12g}" if low < high else f"{low:.12g}": (low <= cells)
            & (cells <= high),
            f"above {high:.12g}": cells > high,
        }
    return {n: np.flatnonzero(own) for n, own in (found | {"(empty)": gaps}).items() if own.any()}


def _thirds(values: np.ndarray) -> np.ndarray:
    """Rounded to about a tenth of the gap between them."""
    ends = np.quantile(values, [1 / 3, 2 / 3])
    return ends.round(1 - math.floor(math.log10(gap))) + 0.0 if (gap := np.ptp(ends)) else ends


def _mean(values: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> float:
    return float(values[rows] @ weights[rows] / weights[rows].sum())


def _wilson(share: float, rows: float) -> tuple[float, float]:
    prior = Z_90**2 / rows
    reach = math.sqrt(prior * share * (1 - share) + prior**2 / 4)
    return (share + prior / 2 - reach) / (1 + prior), (share + prior / 2 + reach) / (1 + prior)
