"""Weights the members of a blend by how well they predict rows that they did not learn from."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from marketplace.check.strays import tame_targets
from marketplace.learning.blend.features import Scaling
from marketplace.learning.blend.model import Blend, Estimates, Member
from marketplace.learning.blend.smoothers import Smoothed, smoothers
from marketplace.learning.metrics import Metric, Predictions
from marketplace.schema import Schema
from marketplace.split import Split
from marketplace.tasks import task_of

_POWERS = (1.0, 1.5, 2.0, 3.0, 5.0)
# A sample does not show all of a member's errors, and its best weights favour whichever was lucky.
# So each member is charged with errors that no other cancels: its own on so many further rows, and
# for classes also a guess's on a few, since it may have made none.
_FURTHER_ROWS, _GUESSED_ROWS = 20, 4
_EVENING = 1.5  # Above 1, a row on which a member is far off counts for less the further it is.
_LEAST_WEIGHT = 0.005  # A member with less is dropped, which keeps the file small.
_RIDGE = 1e-9  # lets the factorisation succeed when a member has no error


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
        self, x: np.ndarray, y: np.ndarray, split: Split, layout: Schema, metric: Metric, seed: int
    ) -> None:
        self._y, self._layout, self._metric = y, layout, metric
        self._task = task_of(layout)
        self._targets = self._task.targets(tame_targets(y, layout))
        self._scaling = Scaling.of(x, layout)
        z, plain = self._scaling(x), self._scaling.plain
        self._smoothers = smoothers(z, plain, self._targets, split, seed)
        self._own = [self._smooth(name, None, 0 * self._targets) for name in self._smoothers]

    def blend(self, purchased: Estimates) -> tuple[Blend, np.ndarray]:
        """The blend, and its outputs (n, outputs) for these rows from its members' held-out ones.

        Those outputs have seen the weights, so they can rank purchases but not judge one.
        """
        candidates = list(self._own)
        for model, estimates in purchased.items():
            candidates.append(_Candidate(Member(purchased=model, weight=1), estimates))
            candidates += [self._smooth(name, model, estimates) for name in self._smoothers]
        held_out = np.stack([candidate.held_out for candidate in candidates])
        weights = self._weights(held_out)
        weights[weights < _LEAST_WEIGHT] = 0
        weights /= weights.sum()
        outputs = self._task.outputs_of(np.tensordot(weights, held_out, 1))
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

    def _weights(self, held_out: np.ndarray) -> np.ndarray:
        """`held_out` is (members, n, outputs)."""
        rows = evened(held_out.var(axis=0).sum(axis=1)) ** _EVENING
        errors = (held_out - self._targets) * np.sqrt(rows / rows.mean())[:, None]
        unseen = _FURTHER_ROWS * (errors**2).sum(axis=2).mean(axis=1)
        if self._task.discrete:
            unseen += _GUESSED_ROWS * self._targets.var(axis=0).sum()
        return convex_weights(errors, unseen)

    def _smooth(self, smoother: str, purchased: str | None, base: np.ndarray) -> _Candidate:
        smoothed = self._smoothers[smoother].fit(self._targets - base)
        fitted = base + smoothed.held_out
        tried = {power: self._task.sharpened(fitted, power) for power in _POWERS}
        power = min(tried, key=lambda power: ((tried[power] - self._targets) ** 2).sum())
        member = Member(purchased=purchased, smoother=smoother, power=power, weight=1)
        return _Candidate(member, tried[power], smoothed)


def evened(disagreement: np.ndarray) -> np.ndarray:
    """Weights (n,) of up to 1, so that a few rows on which models differ most do not decide alone.

    `disagreement` (n,) is in squares. Where it is great, the labels tend to be noisy too.
    """
    return 1 / (1 + disagreement / (disagreement.mean() or 1))


def convex_weights(errors: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """The weights (members,) with a sum of 1 and the least squared error.

    Let G be the Gram matrix of `errors` (members, n, outputs), with `unseen` (members,) added to
    its diagonal. The least w'Gw is in proportion to the least w'Gw - 2 sum(w) over w >= 0, which
    is a non-negative least squares problem in G's Cholesky factor.
    """
    gram = np.tensordot(errors, errors, ((1, 2), (1, 2))) + np.diag(unseen + _RIDGE)
    sizes = np.sqrt(gram.diagonal())  # One wild member must not drown the others.
    factor = np.linalg.cholesky(gram / np.outer(sizes, sizes))
    weights = nnls(factor.T, np.linalg.solve(factor, 1 / sizes))[0] / sizes
    return weights / weights.sum()
