"""A party's look at its own numbers, and the exact figures that it sends of them."""

from functools import cached_property
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from marketplace.check.leaks import ranks, telling
from marketplace.check.rare import is_explained, wide_spread
from marketplace.check.relations import MOST_RELATED, Targets, related
from marketplace.check.sketch import category_sketch, sketch
from marketplace.check.strays import Strays, find_strays
from marketplace.federation.profile import Moments, Profile, Question, Sketch
from marketplace.split import numbered
from marketplace.tasks import get_task
from marketplace.tasks._rates import Rates, roughly

if TYPE_CHECKING:
    from marketplace.data.dataset import Dataset

_CELLS = 10_000_000  # The survey reads no more, unless they make fewer than `_ROWS` rows.
_ROWS = 200
_TELLING_ROWS = 2_000  # on which a column is compared with the label
_MARGIN = 5  # values at each end of a column that are in no bin, at the least


class Survey:
    """Sketches cover the same rows whatever the pilot, so that two never differ by a few rows.

    Each figure of values stands for `least` rows or more. `min_group` is the policy's.
    """

    def __init__(
        self, data: "Dataset", offered: np.ndarray, asked: Question, least: int, min_group: int
    ) -> None:
        self._data, self._asked, self._least = data, asked, least
        self._rows = offered[: max(_CELLS // prod(data.shape), _ROWS)]
        self._margin = max(-(-min_group // 2), _MARGIN)

    def profile(self, pilot: np.ndarray) -> Profile:
        """The moments are those of the tame cells in the `pilot` rows."""
        numeric = zip(self._columns, self._strays, strict=True)
        return Profile(
            moments=self._feature_moments(pilot),
            sketches=[
                self._related(self._told(self._sketch(v, s), s.blanked(v)), v) for v, s in numeric
            ],
            category_sketches={name: self._category(name) for name in self._asked.categories},
            **self._class_rows(),
            **self._targets(pilot),
        )

    def _targets(self, pilot: np.ndarray) -> dict[str, Any]:
        if (
            not self._asked.target
            or (labels := self._data.labels) is None
            or labels.numbers is None
        ):
            return {}
        strays = find_strays(targets := labels.numbers[self._rows])
        own = self._sketch(targets, strays)
        found: dict[str, Any] = {
            "target": self._moments(strays.blanked(labels.numbers[pilot])),
            "target_sketch": own,
        }
        may_stray = own.tame and labels.events is None  # No time to an event is taken as wild.
        if may_stray and (spread := wide_spread(targets, strays, own.moments()[1])):
            numeric = map(Strays.blanked, self._strays, self._columns)
            named = (self._data.texts(name)[self._rows] for name in self._asked.categories)
            columns = chain(numeric, named)
            found |= {"wide_spread": spread, "explained": is_explained(targets, strays, columns)}
        if issubclass(task := get_task(self._asked.task), Rates) and len(self._rows) >= self._least:
            events, exposures = (values[self._rows] for values in labels.outcomes())
            if labels.events is None:  # A wild count must not set the usual rate.
                tame = ~np.isnan(strays.blanked(events))
                events, exposures = events[tame], exposures[tame]
            found["baseline"] = task.baseline_of(events, exposures, self._least)
            found["mean_events"] = roughly((events.sum() + 0.5) / len(events))
        return found

    def _class_rows(self) -> dict[str, Any]:
        if (labels := self._data.labels) is None or not self._asked.labels:
            return {}
        counts = zip(labels.names, np.bincount(labels.codes[self._rows]).tolist(), strict=False)
        large = {name: rows for name, rows in counts if rows >= self._least}
        return {"labelled_rows": len(self._rows), "class_rows": large}

    def _category(self, name: str) -> Sketch:
        texts = self._data.texts(name)[self._rows]
        codes = numbered(texts[:_TELLING_ROWS])
        return self._related(self._told(category_sketch(texts, self._least), codes), texts)

    def _related(self, sketch: Sketch, values: np.ndarray) -> Sketch:
        """Only a table has codes, and rules that could mend them."""
        if self._data.kind != "table" or not sketch.tame or len(self._data.columns) > MOST_RELATED:
            return sketch
        return related(sketch, values, self._targets_of_rows, self._least)

    @cached_property
    def _targets_of_rows(self) -> Targets:
        discrete = self._asked.task == "classification"
        return Targets.of(self._data.labels, self._rows, discrete, self._least)

    def _told(self, sketch: Sketch, values: np.ndarray) -> Sketch:
        """With what the column tells of the label."""
        if self._y is None or not sketch.tame or self._asked.sketches == "rows":
            return sketch
        share, copy = telling(values[:_TELLING_ROWS], self._y)
        return sketch.model_copy(update={"telling": share, "copies_label": copy})

    @cached_property
    def _y(self) -> np.ndarray | None:
        labels, rows = self._data.labels, self._rows[:_TELLING_ROWS]
        if labels is None or self._asked.task == "classification":
            return None if labels is None else labels.codes[rows]
        return None if labels.numbers is None else ranks(labels.numbers[rows])

    @cached_property
    def _columns(self) -> np.ndarray:
        """The sketched values (columns, n)."""
        if self._asked.sketches is None:
            return np.empty((0, len(self._rows)))
        x = self._data.numbers(self._rows, self._asked.columns)
        return np.ascontiguousarray(x.T) if self._asked.sketches == "columns" else _largest(x)[None]

    @cached_property
    def _strays(self) -> list[Strays]:
        return list(map(find_strays, self._columns))

    def _feature_moments(self, pilot: np.ndarray) -> list[Moments]:
        if self._asked.moments == "none":
            return []
        x = self._data.numbers(pilot, self._asked.columns)
        if self._asked.sketches == "columns":
            x = np.column_stack(list(map(Strays.blanked, self._strays, x.T)))
        elif self._asked.sketches == "rows":
            x = x[~np.isnan(self._strays[0].blanked(_largest(x)))]
        return list(map(self._moments, x.T if self._asked.moments == "columns" else [x]))

    def _moments(self, values: np.ndarray) -> Moments:
        known = values[~np.isnan(values)]
        if len(known) < self._least:
            return Moments()
        return Moments(count=len(known), mean=known.mean(), variance=known.var())

    def _sketch(self, values: np.ndarray, strays: Strays) -> Sketch:
        return sketch(values, strays, self._least, self._margin)


def _largest(x: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(np.abs(x), axis=1)
