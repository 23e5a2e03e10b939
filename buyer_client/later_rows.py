"""The blends of a buyer whose rows are dated, and which only its later rows may judge.

On the earlier days a purchased model has seen the same weather, and looks better than it is. So a
blend's weights come mainly from *forecasts*: what each member says of the later rows, step by step,
from all that came before.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from buyer_client.own_rows import Answers, OwnRows
from marketplace.check.strays import tame_targets
from marketplace.learning.blend.blender import Weigher, Weighing
from marketplace.learning.blend.model import Blend, Estimates, Member, at
from marketplace.selection.surrogate import Z_90

# The later rows are of one season, in which a model that is wrong for the rest of the year may be
# right. So an earlier row counts too, by a share that suited the tables of `bench intervals`.
_EARLIER = 0.15
# With their estimates (members, n, outputs) for all rows, or NaN for a row that was not used.
Forecasts = tuple[list[Member], np.ndarray]


class LaterRows(OwnRows):
    def _ranked(self, purchase: Estimates) -> np.ndarray:
        [forecasts] = self._forecasts([purchase], self.ranking, "rank")
        found = self._weigh(forecasts, self.ranking)
        return found.outputs + found.offsets

    def _judged(self, purchases: Sequence[Estimates], whole: bool) -> list[Answers]:
        every = np.arange(self.examples.split.rows)
        return [
            replace(self._answers(forecasts), blends=self._blends(purchase, forecasts))
            for purchase, forecasts in zip(
                purchases, self._forecasts(purchases, every, "judge"), strict=True
            )
        ]

    def _blends(
        self, purchase: Estimates, forecasts: Forecasts
    ) -> Iterator[tuple[np.ndarray, Blend]]:
        """Those that `_answers` amounts to. Each is made only when it is wanted."""
        split, count = self.examples.split, len(forecasts[0])
        for place, (rest, fold) in enumerate(split.forward_folds()):
            given = Weighing(np.full(count, 1 / count), np.zeros(self.task.outputs), np.empty(0))
            if split.later[others := np.flatnonzero(split.apart_from(fold))].any():
                given = self._weigh(forecasts, others)
            yield fold, self._blender(rest, ("judge", place)).blend(at(purchase, rest), given)[0]

    def _answers(self, forecasts: Forecasts) -> Answers:
        """A fold's weights come from the others' forecasts, or are equal if there are none."""
        split, estimates = self.examples.split, forecasts[1]
        blended = estimates[:, self.judges].mean(axis=0)
        offsets = np.zeros(blended.shape)
        for _, fold in split.forward_folds():
            if split.later[others := np.flatnonzero(split.apart_from(fold))].any():
                weighing = self._weigh(forecasts, others)
                blended[fold] = np.tensordot(weighing.weights, estimates[:, fold], 1)
                offsets[fold] = weighing.offsets
        return Answers.of(self.task, self.task.outputs_of(blended), offsets)

    def _finished(self, purchase: Estimates, judged: Estimates) -> tuple[Blend, np.ndarray]:
        every = np.arange(self.examples.split.rows)
        [forecasts] = self._forecasts([judged], every, "judge")
        weighing = self._weigh(forecasts, every)
        if not (self.task.discrete or self.metric.by_rank):
            weighing = replace(weighing, offsets=weighing.offsets + self._lag(weighing.outputs))
        return self._blender(every).blend(purchase, weighing)

    def _lag(self, outputs: np.ndarray) -> float:
        """How far the forecasts' `outputs` lay below the later labels, as far as that is no noise.

        A model of all days gives the level of their middle. This brings it up to the last of them,
        and extends no trend beyond.
        """
        task, own = self.task, self.predictions(outputs, self.judges)
        y = tame_targets(own.y, own.layout)
        both = np.hstack([task.targets(y), task.estimates_of(outputs)])
        weights = task.precision(y) * own.row_weights

        def lag(rows: np.ndarray) -> float:
            true, said = task.outputs_of(np.average(both[rows], axis=0, weights=weights[rows]))
            return float(true - said)

        found, noise = lag(self.judges), Z_90 * self.examples.split.bootstrap(lag, self.judges)
        return float(found - noise**2 / found) if abs(found) > noise else 0.0

    def _forecasts(
        self, purchases: Sequence[Estimates], rows: np.ndarray, purpose: str
    ) -> list[Forecasts]:
        """Each purchase's, whose estimates are for these `rows`.

        A row keeps its first estimate, which for an earlier one is held out among the earlier ones.
        """
        split, steps, places = self.examples.split[rows], [], []
        for place, (rest, fold) in enumerate(split.forward_folds()):
            blender, x = self._blender(rows[rest], (purpose, place)), self.examples.x[rows[fold]]
            steps.append([blender.forecasts(at(own, rest), x, at(own, fold)) for own in purchases])
            places += [np.where(split.later[rest], -1, rows[rest]), rows[fold]]
        known, first = np.unique(np.concatenate(places), return_index=True)
        found = []
        for own in zip(*steps, strict=True):
            members = own[0][0]
            estimates = np.full((len(members), self.examples.split.rows, self.task.outputs), np.nan)
            estimates[:, known[known >= 0]] = np.hstack([e for _, e in own])[:, first[known >= 0]]
            found.append((members, estimates))
        return found

    def _weigh(self, forecasts: Forecasts, rows: np.ndarray) -> Weighing:
        """Its outputs are for the later ones of these rows."""
        members, estimates = forecasts
        rows = rows[~np.isnan(estimates[0, rows, 0])]
        later, earlier = (rows[self.examples.split.later[rows] == own] for own in (True, False))

        def weigher(part: np.ndarray) -> Weigher:
            return Weigher(self.examples[part], self.metric, self.agreement.noise_ratio)

        before = [weigher(earlier).errors(estimates[:, earlier])] if len(earlier) else []
        return weigher(later).weigh(
            members, estimates[:, later], *(_EARLIER**0.5 * own for own in before)
        )
