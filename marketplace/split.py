"""Which of a party's rows may judge a model that learned from others.

Halves, folds, a forest's samples, a ridge regression's left-out errors and resamples all come from
one `Split`, so that they cannot disagree. Rows are given as their positions.

The rows of a *group*, such as one patient's, always stay together. With `times`, only the *later*
rows judge, and only what earlier rows taught.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from marketplace.seeds import generator

Halves = tuple[np.ndarray, np.ndarray]  # the rows that guide a selection, and the held-out ones
Fold = tuple[np.ndarray, np.ndarray]  # the rows that its model may learn from, and its own
Statistic = Callable[[np.ndarray], ArrayLike]  # of some rows

# The folds of each half, up to a number of rows. A fold's model lacks that fold's rows, which
# matters most where rows are few, and there more folds also cost least.
_FOLDS = ((500, 5), (2_000, 3), (np.inf, 2))
_STEPS = 4  # in which the later rows are judged, each by all that came before it
_RESAMPLES = 200  # A bootstrap of this size knows its standard error to about 5%.
# Neighbours in time share their weather, so they are resampled in so many blocks. Longer blocks
# would miss less of that, and leave too few to tell an error by.
_BLOCKS, _FEWEST_BLOCKS = 12, 4
_LONGEST_RUN = 16  # rows that are left out together as neighbours in time


@dataclass(frozen=True, eq=False)
class Split:
    rows: int
    groups: np.ndarray | None = None  # (rows,): equal for the rows of one group
    times: np.ndarray | None = None  # (rows,): a row without one has minus infinity
    start: float = -np.inf  # the time from which rows are later ones

    def __getitem__(self, rows: np.ndarray) -> "Split":
        """The split of these rows alone, numbered anew."""
        return Split(len(rows), picked(self.groups, rows), picked(self.times, rows), self.start)

    @property
    def independent(self) -> bool:
        return self.groups is None and self.times is None

    @property
    def later(self) -> np.ndarray:
        """Which rows (rows,) may judge."""
        return np.ones(self.rows, bool) if self.times is None else self.times >= self.start

    @property
    def group_count(self) -> int | None:
        return None if self.groups is None else len(np.unique(self.groups))

    @cached_property
    def units(self) -> np.ndarray:
        """Numbers from 0 (rows,), which are equal for rows that a model sees or lacks together."""
        if self.groups is not None:
            return numbered(self.groups)
        if self.times is None:
            return np.arange(self.rows)
        length = np.clip(self.rows // (2 * _BLOCKS), 1, _LONGEST_RUN)
        return np.argsort(np.argsort(self.times, kind="stable")) // length

    @property
    def pairs(self) -> int:
        """Of rows within one unit. The cost of leaving units out grows with this."""
        return int((np.bincount(self.units) ** 2).sum())

    def halves(self, order: np.ndarray) -> Halves:
        """`order` is a shuffle of all rows, which each half keeps. The first gets an odd one."""
        if self.independent:
            selecting, held_out = np.array_split(order, 2)
            return selecting, held_out
        first = self._in_first_half(order)
        return order[first[order]], order[~first[order]]

    def _in_first_half(self, order: np.ndarray) -> np.ndarray:
        """Blocks of time alternate. Any other unit joins the half that has fewer later rows."""
        place = np.argsort(order)
        if self.groups is None:
            first, blocks = place % 2 == 0, self[np.flatnonzero(self.later)]._blocks
            if blocks is not None:
                first[self.later] = blocks % 2 == 1
            return first
        sizes = np.column_stack([np.bincount(self.units, w) for w in (self.later, ~self.later)])
        arrivals = np.unique(self.units[order], return_index=True)[1]
        first, lead = np.zeros(len(sizes), bool), np.zeros(2)
        for unit in np.argsort(arrivals):
            first[unit] = lead[int(sizes[unit, 0] == 0)] <= 0
            lead += sizes[unit] if first[unit] else -sizes[unit]
        return first[self.units]

    def mended(
        self, halves: Halves, strata: np.ndarray, can_judge: Callable[[np.ndarray], bool]
    ) -> Halves:
        """A half that cannot judge gets every second group with the `strata` (rows,) that it lacks.

        By chance, the other one may have all rows of a rare class.
        """
        both, later, together = list(halves), self.later, self.together
        for poor, rich in (0, 1), (1, 0):
            has, spare = (half[later[half]] for half in (both[poor], both[rich]))
            if not can_judge(has):
                wanted = together[spare[~np.isin(strata[spare], strata[has])]]
                moved = np.isin(together[both[rich]], list(dict.fromkeys(wanted))[1::2])
                both[poor] = np.append(both[poor], both[rich][moved])
                both[rich] = both[rich][~moved]
        return both[0], both[1]

    def folds(self, key: np.ndarray, *parts: np.ndarray) -> Iterator[Fold]:
        """A fold lies within one of the `parts`, and has about its share of every `key` (rows,)."""
        count = next(count for most, count in _FOLDS if self.rows <= most)
        for part in parts:
            units = numbered(self.units[part])
            means = np.bincount(units, key[part]) / np.bincount(units)
            ordered = np.argsort(means, kind="stable")
            for start in range(min(count, len(ordered))):
                fold = part[np.isin(units, ordered[start::count])]
                yield np.delete(np.arange(self.rows), fold), fold

    def forward_folds(self) -> Iterator[Fold]:
        """The later rows step by step, each after the earlier rows that are of other groups."""
        assert self.times is not None
        later = np.flatnonzero(self.later)
        parts = 1 if self.groups is None else _STEPS
        steps = _runs(self.times[later], _STEPS if self.groups is None else 2)
        for step in range(steps.max() + 1):
            before = self.times < self.times[later[steps == step]].min()
            for part in range(parts):
                fold = later[(steps == step) & (self.units[later] % parts == part)]
                if len(fold):
                    apart = self.apart_from(fold)  # The groups may be too few to have both.
                    yield (
                        np.flatnonzero(apart & before if (apart & before).sum() > 1 else apart),
                        fold,
                    )

    def apart_from(self, rows: np.ndarray) -> np.ndarray:
        """Which rows (rows,) are neither among these nor of their groups."""
        return ~np.isin(self.together, self.together[rows])

    def bags(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """How often each of `count` models draws each row (count, rows). One not drawn judges."""
        units = self.units.max() + 1
        return rng.multinomial(units, np.full(units, 1 / units), count)[:, self.units]

    def leave_out(self, basis: np.ndarray, kept: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """What turns linear fits' residuals (fits, rows, outputs) into those of unseen units.

        A fit keeps the shares `kept` (fits, rank) of the orthonormal `basis` (rows, rank), which
        makes its hat matrix H. Left out, a unit's residuals are (I - H_unit)^-1 times its fitted
        ones. Units of one size are inverted together.
        """
        sizes, ordered = np.bincount(self.units), np.argsort(self.units, kind="stable")
        inverses = []
        for size in np.unique(sizes):
            rows = ordered[sizes[self.units[ordered]] == size].reshape(-1, size)
            own = basis[rows]  # (units, size, rank)
            if size == 1:
                inverse = 1 / (1 - kept @ (own[:, 0] ** 2).T)[..., None, None]
            else:
                free = np.array([np.eye(size) - own * shares @ own.mT for shares in kept])
                # A lone unit leaves nothing to learn from, and its matrix is singular.
                inverse = np.linalg.inv(free) if len(sizes) > 1 else 0 * free + np.eye(size)
            inverses.append((rows, inverse))

        def left_out(residuals: np.ndarray) -> np.ndarray:
            found = np.empty_like(residuals)
            for rows, inverse in inverses:
                own = residuals[:, rows]
                found[:, rows] = inverse * own if rows.shape[1] == 1 else inverse @ own
            return found

        return left_out

    def bootstrap(self, statistic: Statistic, *parts: np.ndarray) -> np.ndarray:
        """The standard errors of a statistic of the `parts` together, each drawn anew by itself.

        Whole groups are drawn, or blocks of time, whichever gives the larger error. Few of those
        understate it, so it is scaled to give Student's interval in place of the normal one.
        """
        errors = []
        for clusters in self._clusterings(np.concatenate(parts)):
            rng = generator("bootstrap")
            drawn = zip(*(_resamples(part, clusters[part], rng) for part in parts), strict=True)
            error = np.nanstd(np.array([statistic(np.concatenate(own)) for own in drawn]), axis=0)
            count = sum(len(np.unique(clusters[part])) for part in parts)
            free = max(count - len(parts), 1)
            errors.append(error * np.sqrt(count / free) * stdtrit(free, 0.95) / ndtri(0.95))
        return np.max(errors, axis=0)

    def _clusterings(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        yield self.together
        if (blocks := self[rows]._blocks) is not None:
            clusters = np.zeros(self.rows, np.int64)
            clusters[rows] = blocks
            yield clusters

    @property
    def together(self) -> np.ndarray:
        """The groups (rows,). Without any, each row is its own."""
        return np.arange(self.rows) if self.groups is None else self.groups

    @cached_property
    def _blocks(self) -> np.ndarray | None:
        """Each row's block of time, unless the times are too few to make any."""
        if self.times is None or len(np.unique(self.times)) < _FEWEST_BLOCKS:
            return None
        return _runs(self.times, _BLOCKS)


def picked(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """Those of some rows, from values that not every table has."""
    return None if values is None else values[rows]


def numbered(values: np.ndarray) -> np.ndarray:
    """Numbers from 0, in the order of the values, which are equal where those are."""
    return np.unique(values, return_inverse=True)[1]


def _runs(times: np.ndarray, count: int) -> np.ndarray:
    """Numbers (n,) for up to `count` runs of about equal size, which keep equal times together."""
    return numbered(np.sort(times).searchsorted(times) * count // len(times))


def _resamples(
    rows: np.ndarray, clusters: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    clusters = numbered(clusters)
    count = clusters.max() + 1
    for drawn in rng.integers(count, size=(_RESAMPLES, count)):
        yield np.repeat(rows, np.bincount(drawn, minlength=count)[clusters])
