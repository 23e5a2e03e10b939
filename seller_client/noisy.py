"""A seller's answers under a guarantee. It derives every scale of noise itself.

Each answer is a sum to which one person can add only so much, and that bound is applied after all
that a request can choose.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from safetensors.numpy import load, save

from marketplace.check.noisy import MARKS_SENSITIVITY, bounded_marks
from marketplace.data.encoder import model_inputs
from marketplace.errors import RefusalError
from marketplace.federation.messages import Arrays, Payload
from marketplace.federation.private import Gradient, Inquire, Inquired, LeafSums, Step, Summarise
from marketplace.federation.profile import Profile, Terms
from marketplace.learning.learners import Learner
from marketplace.learning.learners.corrected import Corrected, trees_of
from marketplace.learning.learners.fixed_features import FixedLearner
from marketplace.learning.learners.trees import Trees
from marketplace.learning.learners.trees.forest import Forest
from marketplace.learning.private.network import design
from marketplace.learning.private.trees import Leaves, step_sensitivity
from marketplace.party.account import Account
from marketplace.party.masks import Masks
from marketplace.party.owner import Owner
from marketplace.party.private import features_of, labels_of, noisy_statistics, weights_of
from marketplace.privacy import keys
from marketplace.privacy.guarantee import budget_of
from marketplace.privacy.mechanisms import Lot, Noise, perturb
from marketplace.privacy.noisy_profile import noisy_profile
from marketplace.privacy.secure_sum import encode

T = TypeVar("T")
_INQUIRY = 0.3  # its share of a quote. The statistics have the rest.


class NoisyAnswers:
    def __init__(self, owner: Owner, masks: Masks) -> None:
        self._owner, self._data, self._masks = owner, owner.data, masks
        self._kept: tuple[list[Any], Any] | None = None  # rows, after what they were made from

    def inquiry(self, request: Inquire, most: int) -> Payload:
        key, make = keys.names(self._data.fingerprint, request), partial(self._inquired, request)
        return Payload(self._account(request.terms).summary(key, _INQUIRY, most, make).decode())

    def statistics(self, request: Summarise, most: int) -> Payload:
        terms, layout = request.agreement.terms, request.agreement.layout
        key = keys.statistics(self._data.fingerprint, layout, terms)
        make = partial(noisy_statistics, self._data, layout, terms.period)
        return Payload("{}", load(self._account(terms).summary(key, 1 - _INQUIRY, most, make)))

    def gradient(self, request: Gradient, arrays: Arrays, learner: Learner) -> Payload:
        if not isinstance(learner, FixedLearner):
            raise RefusalError("a guarantee covers only the gradients of its own network")
        data, layout, network = self._data, request.agreement.layout, learner.network
        centre = _bounded(arrays, "centre", learner.width).astype(np.float64)
        weights = _bounded(arrays, "weights", learner.size)

        def rows(lot: Lot) -> tuple[np.ndarray, ...]:
            x = design(learner.inputs(features_of(data, lot.rows, layout)), centre)
            return x, labels_of(data, lot.rows, layout), self._weights(request, lot)

        def exact(lot: Lot) -> np.ndarray:
            return network.clipped_sum(weights, *self._once(request, centre, partial(rows, lot)))

        return self._sum("gradient", request, [centre, weights], 2 * network.clip, exact)

    def leaves(self, request: LeafSums, arrays: Arrays, learner: Learner) -> Payload:
        trees, layout = trees_of(learner), request.agreement.layout
        if not isinstance(trees, Trees) or request.number > trees.options.trees:
            raise RefusalError("the request names no tree of its model")
        vector = _bounded(arrays, "weights", learner.size, np.inf)
        first, rest = np.split(vector, [learner.size - trees.size])
        with np.errstate(invalid="ignore"):
            forest = Forest.of(rest, trees.shapes)
        if not np.isin(forest.column, np.arange(len(trees.columns))).all():
            raise RefusalError("the request's 'weights' do not fit the model")

        def rows(lot: Lot) -> Leaves:
            x, task = model_inputs(self._data, lot.rows, layout, missing=True), trees.task
            margins = np.zeros((task.margins, len(x)))
            if isinstance(learner, Corrected):
                with np.errstate(all="ignore"):
                    margins = np.nan_to_num(task.margins_of(learner.before_trees(first, x)))
            y = labels_of(self._data, lot.rows, layout)
            return Leaves(trees.columns, task, x, y, self._weights(request, lot), margins)

        def exact(lot: Lot) -> np.ndarray:
            own = self._once(request, first, partial(rows, lot))
            return own.sums(forest, request.number - 1) if request.number else own.counts()

        moved = step_sensitivity(request.number, trees.columns)
        return self._sum("leaves", request, [vector], moved, exact)

    def _sum(
        self,
        kind: str,
        request: Step,
        arrays: list[np.ndarray],
        sensitivity: float,
        exact: Callable[[Lot], np.ndarray],
    ) -> Payload:
        terms, masking = request.agreement.terms, request.masking
        account, part = self._account(terms), self._masks.noise_share(masking)
        sigma = Noise(request.share * budget_of(account.guarantee)).sigma(sensitivity)

        def make(lot: Lot, noise: Noise) -> bytes:
            return save({"sum": perturb(exact(lot).ravel(), noise.sigma(sensitivity) * part**0.5)})

        key = keys.step(kind, self._data.fingerprint, request, arrays)
        found = load(account.step(key, request.share, request.rows, make, request.top_up))
        if masking is None:
            return Payload("{}", found)
        [words] = self._masks.hide([encode(found["sum"], wide=True)], masking, terms.study, sigma)
        return Payload("{}", {"masked": words})

    def _once(self, request: Step, basis: np.ndarray, make: Callable[[], T]) -> T:
        """The rows of a training are prepared once, and not for each step."""
        source = [type(request), request.agreement, request.judged, request.top_up, basis.tobytes()]
        if self._kept is None or self._kept[0] != source:
            self._kept = source, make()
        return self._kept[1]

    def _weights(self, request: Step, lot: Lot) -> np.ndarray:
        return weights_of(
            self._data, lot, request.agreement.terms.period if request.judged else None
        )

    def _inquired(self, request: Inquire, lot: Lot, noise: Noise) -> bytes:
        data, sizes, asked = self._data, request.sizes, request.asked
        x = data.numbers(lot.rows, list(sizes)) if sizes else np.empty((len(lot.rows), 0))
        usual = list(sizes.values())
        if request.target_size and data.labels is not None and data.labels.numbers is not None:
            x, usual = (
                np.column_stack([x, data.labels.numbers[lot.rows]]),
                [*usual, request.target_size],
            )
        if x.shape[1] != len(usual):
            raise RefusalError("its rows have no named columns")
        each, people = noise.part(1 / max(bool(asked.parts) + bool(usual), 1)), len(lot.firsts)
        totals = np.tensordot(lot.weights, bounded_marks(x, np.array(usual)), 1)
        found = Inquired(
            profile=noisy_profile(data, asked, lot, each) if asked.parts else Profile(),
            shares=(each.added(totals, MARKS_SENSITIVITY) / people).tolist(),
            error=each.sigma(MARKS_SENSITIVITY) / people,
        )
        return found.model_dump_json().encode()

    def _account(self, terms: Terms) -> Account:
        if terms.guarantee is None:
            raise RefusalError("the request names no epsilon")
        return self._owner.account(terms.study, terms.guarantee)


def _bounded(arrays: Arrays, name: str, size: int, limit: float = 1e9) -> np.ndarray:
    """Numbers so small that no row can make them overflow."""
    array = arrays.get(name)
    if array is None or array.shape != (size,) or not (np.abs(array.astype(float)) < limit).all():
        raise RefusalError(f"the request's '{name}' do not fit the model")
    return array.astype(np.float32)
