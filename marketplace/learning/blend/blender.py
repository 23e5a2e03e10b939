"""Weights the members of a blend by how well they predict rows that they did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from marketplace.check.strays import tame_targets
from marketplace.learning.blend.features import Scaling
from marketplace.learning.blend.model import Blend, Estimates, Member, Values
from marketplace.learning.blend.smoothers import Rows, Smoothed, smoothers
from marketplace.learning.examples import Examples
from marketplace.learning.metrics import Metric
from marketplace.schema import Schema
from marketplace.tasks import task_of

_POWERS = (1.0, 1.5, 2.0, 3.0, 5.0)
# A sample does not show all of a member's errors, and its best weights favour whichever was lucky.
# So each member is charged with errors that no other cancels: its own on so many further rows, and
# for classes also a guess's on a few, since it may have made none.
_FURTHER_ROWS, _GUESSED_ROWS = 60, 4
# The share of that which each kind pays. A purchased model did not learn from the luck of these
# rows, and would otherwise be outvoted by the many members that did. Adapted ones are the most.
_SHARES = {"own": 1.0, "purchased": 0.1, "adapted": 2.0}
_EVENING = 2.0  # Above 1, a row on which a member is far off counts for less the further it is.
_LEAST_WEIGHT = 0.005  # A member with less is dropped, which keeps the file small.
_RIDGE = 1e-9  # lets the factorisation succeed when a member has no error


@dataclass(frozen=True)
class _Candidate:
    member: Member
    held_out: np.ndarray
    smoothed: Smoothed | None = None


@dataclass(frozen=True)
class Weighing:
    weights: np.ndarray  # (members,)
    offsets: np.ndarray  # as in `Blend`
    outputs: np.ndarray  # (n, outputs), for the rows that were weighed


class Weigher:
    """The labels of some rows, against which a blend's members are weighed."""

    def __init__(self, examples: Examples, metric: Metric, noise_ratio: float = 0.0) -> None:
        """The more noise a purchase has, the less is it favoured."""
        self._examples, self._metric = examples, metric
        self._shares = _SHARES | {"purchased": min(_SHARES["purchased"] * (1 + noise_ratio), 1)}
        self.task = task = task_of(examples.layout)
        y = tame_targets(examples.y, examples.layout)
        counted = task.precision(y) * (1 if examples.weights is None else examples.weights)
        self.targets, self.counted = task.targets(y), counted / counted.mean()

    def errors(self, held_out: np.ndarray) -> np.ndarray:
        """`held_out` (members, n, outputs) are estimates for rows that the members did not see."""
        rows = evened(held_out.var(axis=0).sum(axis=1)) ** _EVENING * self.counted
        return (held_out - self.targets) * np.sqrt(rows / rows.mean())[:, None]

    def weigh(
        self, members: Sequence[Member], held_out: np.ndarray, *elsewhere: np.ndarray
    ) -> Weighing:
        """`elsewhere` are the members' `errors` on other rows, which only bear on the weights."""
        errors, split = self.errors(held_out), self._examples.split
        # Rows of one group err together, so they are worth fewer independent ones.
        size = split.rows / (split.group_count or split.rows)
        unseen = _FURTHER_ROWS * size * (errors**2).sum(axis=2).mean(axis=1)
        if self.task.discrete:
            unseen += _GUESSED_ROWS * size * self.targets.var(axis=0).sum()
        unseen *= [self._shares[own.kind] for own in members]
        weights = convex_weights(np.hstack([errors, *elsewhere]), unseen)
        weights[weights < _LEAST_WEIGHT] = 0
        weights /= weights.sum()
        outputs = self.task.outputs_of(np.tensordot(weights, held_out, 1))
        return Weighing(weights, self._metric.offsets(self._examples.predictions(outputs)), outputs)


class Blender:
    """Holds the buyer's own models of some rows, and blends them with any purchase."""

    def __init__(
        self, examples: Examples, metric: Metric, seed: int, noise_ratio: float = 0.0
    ) -> None:
        self._weigher = weigher = Weigher(examples, metric, noise_ratio)
        self._task, self._targets = weigher.task, weigher.targets
        self._scaling = Scaling.of(examples.x, examples.layout)
        z, plain = self._scaling(examples.x), self._scaling.plain
        rows = Rows(examples.split, weigher.counted, self._task.leaf_rows())
        used = _own_features(z[:, :plain], examples.layout)
        self._smoothers = smoothers(z, plain, used, self._targets, rows, seed)
        self._own = [self._smooth(name, None, 0 * self._targets) for name in self._smoothers]

    def blend(
        self, purchased: Estimates, given: Weighing | None = None
    ) -> tuple[Blend, np.ndarray]:
        """The blend, and the outputs (n, outputs) for the rows that its weights come from.

        Unless they are `given`, those are these rows. The outputs are made of the members' held-out
        ones, but have seen the weights. So they can rank purchases, and cannot judge one.
        """
        candidates = self._candidates(purchased)
        weighing = given or self._weigher.weigh(
            [own.member for own in candidates], np.stack([own.held_out for own in candidates])
        )
        return self._joined(candidates, weighing.weights, weighing.offsets), weighing.outputs

    def forecasts(
        self, purchased: Estimates, x: np.ndarray, there: Estimates
    ) -> tuple[list[Member], np.ndarray]:
        """All members, and their estimates (members, n + m, outputs).

        Those of its own n rows are held out. Of m other rows x, the purchase says `there`.
        """
        candidates = self._candidates(purchased)
        every = self._joined(candidates, np.ones(len(candidates)), np.zeros(self._task.outputs))
        others = list(every.estimates(self.features(x), there, self._task))
        return every.members, np.hstack([[own.held_out for own in candidates], others])

    def features(self, x: np.ndarray) -> Values:
        """All that any of its blends reads of other rows x."""
        z = self._scaling(x)
        return {name: own.features(z) for name, own in self._smoothers.items()}

    def _candidates(self, purchased: Estimates) -> list[_Candidate]:
        candidates = list(self._own)
        for model, estimates in purchased.items():
            candidates.append(_Candidate(Member(purchased=model, weight=1), estimates))
            candidates += [self._smooth(name, model, estimates) for name in self._smoothers]
        return candidates

    def _joined(
        self, candidates: list[_Candidate], weights: np.ndarray, offsets: np.ndarray
    ) -> Blend:
        members, features, readouts = [], {}, {}
        for number in np.flatnonzero(weights):
            member, smoothed = candidates[number].member, candidates[number].smoothed
            members.append(member.model_copy(update={"weight": float(weights[number])}))
            if member.smoother and smoothed:
                features[member.smoother] = self._smoothers[member.smoother].features
                readouts[member.name] = np.vstack(
                    [smoothed.readout, smoothed.intercept], dtype="f4"
                )
        return Blend(members, offsets, self._scaling, features, readouts)

    def _smooth(self, smoother: str, purchased: str | None, base: np.ndarray) -> _Candidate:
        smoothed = self._smoothers[smoother].fit(self._targets - base)
        fitted = base + smoothed.held_out
        tried = {power: self._task.sharpened(fitted, power) for power in _POWERS}
        counted = self._weigher.counted
        power = min(tried, key=lambda own: (counted @ (tried[own] - self._targets) ** 2).sum())
        member = Member(purchased=purchased, smoother=smoother, power=power, weight=1)
        return _Candidate(member, tried[power], smoothed)


def _own_features(z: np.ndarray, layout: Schema) -> np.ndarray:
    """The numbers of the scaled columns that these rows can teach, in the order of their names.

    Sellers add categories to a schema and so move the others. That must not change the own model.
    """
    names = [
        (column.name, category)
        for column in layout.columns
        if column.text is None
        for category in ([""] if column.categories is None else column.categories)
    ]
    order = np.arange(z.shape[1])
    order[: len(names)] = sorted(range(len(names)), key=names.__getitem__)
    fewest = np.ones(z.shape[1])  # rows above the least value
    fewest[: len(names)] += [bool(category) for _, category in names]
    teach = (z > z.min(axis=0, initial=np.inf)).sum(axis=0) >= fewest
    return order[teach[order]] if teach.any() else order[:1]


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
