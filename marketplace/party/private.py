"""A party's two answers under `privacy.epsilon`. It derives every noise scale itself.

A row's features depend on no other row, and clipping comes after all that a request can choose.
"""

import numpy as np

from marketplace.data.encoder import model_inputs
from marketplace.design import Period
from marketplace.errors import RefusalError
from marketplace.federation.messages import Arrays
from marketplace.federation.private import Gradient, Summarise
from marketplace.federation.profile import Terms
from marketplace.learning.private.descent import CLIP
from marketplace.learning.private.features import check_size, fixed_features, fixed_width
from marketplace.learning.private.gradients import Rows, design
from marketplace.learning.private.statistics import exact_statistics, finite_targets, sensitivity
from marketplace.party.account import Account
from marketplace.party.owner import Owner
from marketplace.privacy import keys
from marketplace.privacy.guarantee import STATISTICS_SHARE, round_share
from marketplace.schema import Schema, held
from marketplace.tasks import private_task

_CHUNK = 2_000  # rows


class PrivateAnswers:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._rows: tuple[str, Rows] | None = None  # after what they were made from

    def features(
        self, count: int, layout: Schema, spared: Period | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fixed features and the labels of the first rows on offer, less those in a period.

        A row's own date alone decides that, and no other row takes its place.
        """
        data, rows = self._owner.data, self._owner.offered[:count]
        assert data.labels is not None
        check_size(layout)
        chunks = np.split(rows, range(_CHUNK, len(rows), _CHUNK))
        x = np.vstack([fixed_features(model_inputs(data, own, layout), layout) for own in chunks])
        kept = data.outside(spared)[rows]
        return x[kept], held(data.labels.under(layout)[rows[kept]], layout.target_limit)

    def statistics(self, request: Summarise, count: int, spared: Period | None = None) -> Arrays:
        layout, account = request.agreement.layout, self._account(request.agreement.terms)
        return account.answer(
            keys.statistics(self._owner.data.fingerprint, count, layout, spared),
            "statistics",
            STATISTICS_SHARE,
            sensitivity(layout),
            lambda: exact_statistics(*self.features(count, layout, spared), layout),
        )

    def gradient(self, request: Gradient, arrays: Arrays) -> np.ndarray:
        layout, width = request.agreement.layout, fixed_width(request.agreement.layout)
        centre = _bounded(arrays, "centre", (width,))
        weights = _bounded(arrays, "weights", (width + 1, layout.outputs))
        data = self._owner.data.fingerprint
        spared = request.agreement.terms.period if request.judged else None
        source = keys.training_rows(data, request.rows, layout, centre, spared)

        def exact() -> Arrays:
            if self._rows is None or self._rows[0] != source:
                x, y = self.features(request.rows, layout, spared)
                targets = finite_targets(y, layout)
                self._rows = source, Rows(design(x, centre), targets, private_task(layout))
            return {"gradient": self._rows[1].clipped_sum(weights)}

        key = keys.gradient(data, source, request.round, request.rounds, weights)
        account, share = self._account(request.agreement.terms), round_share(request.rounds)
        return account.answer(key, "training", share, 2 * CLIP, exact)["gradient"]

    def _account(self, terms: Terms) -> Account:
        if terms.guarantee is None:
            raise RefusalError("the request names no epsilon")
        return Account(self._owner.ledger, self._owner.policy, terms.study, terms.guarantee)


def _bounded(arrays: Arrays, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Numbers so small that no row can make them overflow."""
    array = arrays.get(name)
    if array is None or array.shape != shape or not (np.abs(array.astype(float)) < 1e9).all():
        raise RefusalError(f"the request's '{name}' do not fit the model")
    return array.astype(np.float32)
