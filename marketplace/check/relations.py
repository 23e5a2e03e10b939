"""A column's codes, and how it and they go with the label."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from marketplace.check.leaks import ranks
from marketplace.check.units import Values
from marketplace.codes import label_key
from marketplace.dictionary import HIGHER, MOST_CODES, Code, Entry
from marketplace.federation.profile import Sketch

if TYPE_CHECKING:
    from marketplace.data.dataset import Labels

MOST_RELATED = 500  # columns of a table, beyond which none is described so
_MOST_CLASSES = 6
_FEWEST = 30  # filled cells behind a correlation
_LONGEST = 100  # characters of a code


@dataclass(frozen=True)
class Targets:
    """For each of `names`, a column of `y` (n, names): a class's 0 and 1, or the labels' ranks."""

    names: list[str]
    y: np.ndarray

    @classmethod
    def of(cls, labels: "Labels | None", rows: np.ndarray, discrete: bool, least: int) -> "Targets":
        """Only classes that `least` of these rows have, and as many have not."""
        if labels is None or (not discrete and labels.numbers is None):
            return cls([], np.empty((len(rows), 0)))
        if not discrete and labels.numbers is not None:
            return cls([HIGHER], ranks(labels.numbers[rows])[:, None])
        counts = np.bincount(codes := labels.codes[rows])
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
        common = common[np.minimum(counts[common], len(rows) - counts[common]) >= least]
        common = common[1:] if len(common) == 2 == np.count_nonzero(counts) else common
        return cls([labels.names[code] for code in common], 1.0 * (codes[:, None] == common))

    def correlation(self, x: np.ndarray, known: np.ndarray) -> dict[str, float]:
        """`x` has a value for each `known` row."""
        if len(x) < _FEWEST or not np.ptp(x):
            return {}
        x, y = x - x.mean(), self.y[known] - self.y[known].mean(axis=0)
        found = x @ y / np.sqrt((x @ x) * (y * y).sum(axis=0)).clip(1e-12)
        return dict(zip(self.names, (found.round(2) + 0.0).tolist(), strict=True))


def related(sketch: Sketch, values: np.ndarray, targets: Targets, least: int) -> Sketch:
    """With the codes that `least` cells share. `values` are floats with NaN, or text with ''."""
    numeric = values.dtype.kind == "f"
    cells = values[known := ~np.isnan(values) if numeric else values != ""]
    names, index, counts = np.unique(cells, return_inverse=True, return_counts=True)
    found: dict[str, object] = {}
    if numeric:
        found["correlation"] = targets.correlation(ranks(cells), known)
    if not numeric or (len(names) <= MOST_CODES and (names == names.round()).all()):
        common = np.sort(np.argsort(-counts, kind="stable")[:MOST_CODES])
        found["codes"] = {
            label_key(f"{names[n]:.0f}") if numeric else str(names[n]): Code(
                share=round(counts[n] / len(cells), 2),
                correlation=targets.correlation(1.0 * (index == n), known),
            )
            for n in common
            if counts[n] >= least and (numeric or len(names[n]) <= _LONGEST)
        }
    return sketch.model_copy(update=found)


def entry_of(sketch: Sketch, numeric: bool = True) -> Entry:
    usual = None
    if numeric and (values := Values.of(sketch)):
        usual = np.quantile(values.quantiles[values.quantiles != 0], [0.1, 0.5, 0.9]).tolist()
    return Entry(
        kind="number" if numeric else "category",
        rows=sketch.known,
        usual=usual,
        correlation=sketch.correlation,
        codes=sketch.codes,
    )
