"""Which of a party's rows may judge a model that learned from others.

Halves, folds, a forest's samples, a ridge regression's left-out errors and resamples all come from
one `Split`, so that they cannot disagree. Rows are given as their positions.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from marketplace.seeds import generator

Halves = tuple[np.ndarray, np.ndarray]  # the rows that guide a selection, and the held-out ones
Statistic = Callable[[np.ndarray], ArrayLike]  # of some rows

# The folds of each half, up to a number of rows. A fold's model lacks that fold's rows, which
# matters most where rows are few, and there more folds also cost least.
_FOLDS = ((500, 5), (2_000, 3), (np.inf, 2))
_RESAMPLES = 200  # A bootstrap of this size knows its standard error to about 5%.


@dataclass(frozen=True)
class Split:
    """So many independent rows, of which any may judge what the others taught."""

    rows: int

    def __getitem__(self, rows: np.ndarray) -> "Split":
        """The split of these rows alone, numbered anew."""
        return Split(len(rows))

    def halves(self, order: np.ndarray) -> Halves:
        """`order` is a shuffle of all rows. The first half gets an odd one."""
        selecting, held_out = np.array_split(order, 2)
        return selecting, held_out

    def mended(
        self, halves: Halves, strata: np.ndarray, can_judge: Callable[[np.ndarray], bool]
    ) -> Halves:
        """A half that cannot judge gets every second row of the `strata` (rows,) that it lacks.

        By chance, the other one may have all rows of a rare class.
        """
        both = list(halves)
        for poor, rich in (0, 1), (1, 0):
            if not can_judge(both[poor]):
                moved = np.flatnonzero(~np.isin(strata[both[rich]], strata[both[poor]]))[1::2]
                both[poor] = np.append(both[poor], both[rich][moved])
                both[rich] = np.delete(both[rich], moved)
        return both[0], both[1]

    def folds(self, key: np.ndarray, *parts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each fold, the rows that its model may learn from, and the fold's own.

        A fold lies within one of the `parts`, and has about its share of every `key` (rows,).
        """
        count = next(count for most, count in _FOLDS if self.rows <= most)
        for part in parts:
            ordered = part[np.argsort(key[part], kind="stable")]
            for fold in (ordered[start::count] for start in range(count)):
                yield np.delete(np.arange(self.rows), fold), fold

    def bags(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """How often each of `count` models draws each row (count, rows). One not drawn judges."""
        return rng.multinomial(self.rows, np.full(self.rows, 1 / self.rows), count)

    def leave_out(self, basis: np.ndarray, kept: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """What turns linear fits' residuals (fits, rows, outputs) into those of unseen rows.

        A fit is the mean, plus the shares `kept` (fits, rank) of the orthonormal `basis`
        (rows, rank). Left out, a row's residual is the fitted one over 1 less the row's leverage.
        """
        free = 1 - 1 / self.rows - kept @ (basis**2).T
        return lambda residuals: residuals / free[:, :, None]

    def resampled(self, statistic: Statistic, *parts: np.ndarray) -> np.ndarray:
        """The statistic of the `parts` together, and then of samples that draw each part anew."""
        samples = np.concatenate(parts), *self._samples(parts)
        return np.array([statistic(sample) for sample in samples])

    def bootstrap(self, statistic: Statistic, *parts: np.ndarray) -> np.ndarray:
        """The standard errors of a statistic of the `parts` together."""
        return np.nanstd(np.array([statistic(sample) for sample in self._samples(parts)]), axis=0)

    def standard_error(
        self, statistic: Statistic, formula: Callable[[], float] | None = None
    ) -> float:
        """That of a statistic of all rows. A `formula` for independent rows spares a bootstrap."""
        return formula() if formula else float(self.bootstrap(statistic, np.arange(self.rows)))

    def _samples(self, parts: tuple[np.ndarray, ...]) -> np.ndarray:
        rng = generator("bootstrap")
        return np.hstack([rng.choice(part, (_RESAMPLES, len(part))) for part in parts])
