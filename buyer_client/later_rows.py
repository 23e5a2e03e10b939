"""The blends of a buyer whose rows are dated, and which only its later rows may judge.

On the earlier days a purchased model has seen the same weather, and looks better than it is. So a
blend's weights do not come from the rows that its members learn from. They come from *forecasts*:
what each member says of the later rows, step by step, from all that came before.
"""

from collections.abc import Sequence

import numpy as np

from buyer_client.own_rows import OwnRows, at
from marketplace.learning.blend.blender import Weigher, Weighing
from marketplace.learning.blend.model import Blend, Estimates


class LaterRows(OwnRows):
    def _ranked(self, purchase: Estimates) -> np.ndarray:
        [forecasts] = self._forecasts([purchase], self.ranking, "rank")
        found = self._weigh(forecasts, self.selecting)
        return found.outputs + found.offsets

    def _judged(self, purchases: Sequence[Estimates], whole: bool) -> list[np.ndarray]:
        """A step's weights come from the forecasts of the others."""
        split, found = self.examples.split, []
        for forecasts in self._forecasts(purchases, np.arange(split.rows), "judge"):
            found.append(outputs := np.zeros(forecasts.shape[1:]))
            for _, fold in split.forward_folds():
                others = np.flatnonzero(split.apart_from(fold) & split.later)
                weights = np.full(len(forecasts), 1 / len(forecasts))
                offsets = np.zeros(self.task.outputs)
                if len(others):
                    weighing = self._weigh(forecasts, others)
                    weights, offsets = weighing.weights, weighing.offsets
                blended = np.tensordot(weights, forecasts[:, fold], 1)
                outputs[fold] = self.task.outputs_of(blended) + offsets
        return found

    def _finished(self, purchase: Estimates, judged: Estimates) -> tuple[Blend, np.ndarray]:
        every = np.arange(self.examples.split.rows)
        [forecasts] = self._forecasts([judged], every, "judge")
        return self._blender(every).blend(purchase, self._weigh(forecasts, self.judges))

    def _forecasts(
        self, purchases: Sequence[Estimates], rows: np.ndarray, purpose: str
    ) -> list[np.ndarray]:
        """For each purchase (members, later rows, outputs). Its estimates are for these `rows`."""
        steps, folds = [], []
        for place, (rest, fold) in enumerate(self.examples.split[rows].forward_folds()):
            blender, x = self._blender(rows[rest], (purpose, place)), self.examples.x[rows[fold]]
            steps.append([blender.forecasts(at(own, rest), x, at(own, fold)) for own in purchases])
            folds.append(fold)
        order = np.argsort(np.concatenate(folds))
        return [np.hstack(own)[:, order] for own in zip(*steps, strict=True)]

    def _weigh(self, forecasts: np.ndarray, rows: np.ndarray) -> Weighing:
        return Weigher(self.examples[rows], self.metric).weigh(forecasts[:, rows])
