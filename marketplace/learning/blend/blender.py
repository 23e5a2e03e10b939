"""Weights the members of a blend by how well they predict rows that they did not learn from."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from marketplace.learning.blend.features import Scaling
from marketplace.learning.blend.model import Blend, Estimates, Member, outputs_of, sharpened
from marketplace.learning.blend.smoothers import Smoothed, smoothers
from marketplace.learning.metrics import Metric, Predictions
from marketplace.schema import Schema

_POWERS = (1.0, 1.5, 2.0, 3.0, 5.0)
# The weights are averaged over this many resamples of the rows. With few rows, the best weights of
# one sample favour whichever member was lucky.
_RESAMPLES = 20
_LEAST_WEIGHT = 0.005  # A member with less is dropped, which keeps the file small.
_RIDGE = 1e-9  # lets the factorisation succeed when two members are alike


@dataclass(frozen=True)
class _Candidate:
    member: Member
    held_out: np.ndarray
    smoothed: Smoothed | None = None


class Blender:
    """Holds the buyer's own models of some rows, and blends them with any purchase.

    x (n, ...) has NaN for a missing cell, and y (n,) is as in `Predictions`.
    """

    def __init__(
        self, x: np.ndarray, y: np.ndarray, layout: Schema, metric: Metric, seed: int
    ) -> None:
        self._y, self._layout, self._metric = y, layout, metric
        classes = layout.task == "classification"
        self._targets = (y[:, None] == np.arange(layout.outputs) if classes else y[:, None]) * 1.0
        self._scaling = Scaling.of(x)
        self._smoothers = smoothers(self._scaling(x), self._targets, seed)
        self._own = [self._smooth(name, None, 0 * self._targets) for name in self._smoothers]
        self._resamples = np.random.default_rng(seed).exponential(size=(_RESAMPLES, len(y)))

    def blend(self, purchased: Estimates) -> tuple[Blend, np.ndarray]:
        """The blend, and its outputs (n, outputs) for these rows from its members' held-out ones.

        Those outputs have seen the weights, so they can rank purchases but not judge one.
        """
        candidates = list(self._own)
        for model, estimates in purchased.items():
            candidates.append(_Candidate(Member(purchased=model, weight=1), estimates))
            candidates += [self._smooth(name, model, estimates) for name in self._smoothers]
        held_out = np.stack([candidate.held_out for candidate in candidates])
        weights = convex_weights(held_out - self._targets, self._resamples)
        weights[weights < _LEAST_WEIGHT] = 0
        weights /= weights.sum()
        outputs = outputs_of(np.tensordot(weights, held_out, 1))
        members, features, readouts = [], {}, {}
        for number in np.flatnonzero(weights):
            member, smoothed = candidates[number].member, candidates[number].smoothed
            members.append(member.model_copy(update={"weight": float(weights[number])}))
            if member.smoother and smoothed:
                features[member.smoother] = self._smoothers[member.smoother].features
                readouts[member.name] = np.vstack(
                    [smoothed.readout, smoothed.intercept], dtype="f4"
                )
        offsets = self._metric.offsets(Predictions(outputs, self._y, self._layout))
        return Blend(members, offsets, self._scaling, features, readouts), outputs

    def _smooth(self, smoother: str, purchased: str | None, base: np.ndarray) -> _Candidate:
        smoothed = self._smoothers[smoother].fit(self._targets - base)
        tried = {power: sharpened(base + smoothed.held_out, power) for power in _POWERS}
        power = min(tried, key=lambda power: ((tried[power] - self._targets) ** 2).sum())
        member = Member(purchased=purchased, smoother=smoother, power=power, weight=1)
        return _Candidate(member, tried[power], smoothed)


def convex_weights(errors: np.ndarray, resamples: np.ndarray) -> np.ndarray:
    """The weights (members,) with a sum of 1 and the least squared error, averaged over resamples.

    `errors` is (members, n, outputs), and `resamples` (count, n) gives each row a weight. With the
    errors' Gram matrix G, the least w'Gw is in proportion to the least w'Gw - 2 sum(w) over w >= 0,
    which is a non-negative least squares problem in G's Cholesky factor.
    """
    by_row, found = errors.transpose(1, 0, 2) @ errors.transpose(1, 2, 0), []
    for gram in np.tensordot(resamples, by_row, 1):
        sizes = np.sqrt(gram.diagonal() + _RIDGE)  # One wild member must not drown the others.
        factor = np.linalg.cholesky(gram / np.outer(sizes, sizes) + _RIDGE * np.eye(len(gram)))
        weights = nnls(factor.T, np.linalg.solve(factor, 1 / sizes))[0] / sizes
        found.append(weights / weights.sum())
    return np.mean(found, axis=0)
