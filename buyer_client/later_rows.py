"""The blends of a buyer whose rows are dated, and which only its later rows may judge.

On the earlier days a purchased model has seen the same weather, and looks better than it is. So a
blend's weights do not come from the rows that its members learn from. They come from *forecasts*:
what each member says of the later rows, step by step, from all that came before.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from buyer_client.own_rows import Answers, OwnRows
from marketplace.check.strays import tame_targets
from marketplace.learning.blend.blender import Forecasts, Weigher, Weighing
from marketplace.learning.blend.model import Blend, Estimates, at
from marketplace.selection.surrogate import Z_90


class LaterRows(OwnRows):
    def _ranked(self, purchase: Estimates) -> np.ndarray:
        [forecasts] = self._forecasts([purchase], self.ranking, "rank")
        found = self._weigh(forecasts, self.selecting)
        return found.outputs + found.offsets

    def _judged(self, purchases: Sequence[Estimates], whole: bool) -> list[Answers]:
        every = np.arange(self.examples.split.rows)
        return list(map(self._answers, self._forecasts(purchases, every, "judge")))

    def _answers(self, forecasts: Forecasts) -> Answers:
        """A fold's weights come from the others' forecasts, or are equal if there are none."""
        split, estimates = self.examples.split, forecasts[1]
        blended, offsets = estimates.mean(axis=0), np.zeros(estimates.shape[1:])
        for _, fold in split.forward_folds():
            if len(others := np.flatnonzero(split.apart_from(fold) & split.later)):
                weighing = self._weigh(forecasts, others)
                blended[fold] = np.tensordot(weighing.weights, estimates[:, fold], 1)
                offsets[fold] = weighing.offsets
        return Answers.of(self.task, self.task.outputs_of(blended), offsets)

    def _finished(self, purchase: Estimates, judged: Estimates) -> tuple[Blend, np.ndarray]:
        every = np.arange(self.examples.split.rows)
        [forecasts] = self._forecasts([judged], every, "judge")
        weighing = self._weigh(forecasts, self.judges)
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
        """Each purchase's, for the later rows. Its estimates are for these `rows`."""
        steps, folds = [], []
        for place, (rest, fold) in enumerate(self.examples.split[rows].forward_folds()):
            blender, x = self._blender(rows[rest], (purpose, place)), self.examples.x[rows[fold]]
            steps.append([blender.forecasts(at(own, rest), x, at(own, fold)) for own in purchases])
            folds.append(fold)
        order = np.argsort(np.concatenate(folds))
        return [
            (own[0][0], np.hstack([estimates for _, estimates in own])[:, order])
            for own in zip(*steps, strict=True)
        ]

    def _weigh(self, forecasts: Forecasts, rows: np.ndarray) -> Weighing:
        members, estimates = forecasts
        weigher = Weigher(self.examples[rows], self.metric, self.agreement.noise_ratio)
        return weigher.weigh(members, estimates[:, rows])
