"""Tests a guarantee as Jagielski, Ullman and Oprea (2020) do, by telling two files apart.

The files differ in one planted row, and are parsed as any other. The real worker answers many
studies on each, and a platform that knows both guesses which it has met. How often it errs bounds
epsilon from below.
"""

import logging
import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.stats import beta

from marketplace.audit.subject import (
    answer,
    copy_rows,
    each_seller,
    new_study,
    own_schema,
    seller_of,
)
from marketplace.config.settings import FIXED_FEATURES, Guarantee, ModelSettings, Settings
from marketplace.errors import InputError
from marketplace.federation.messages import Arrays
from marketplace.federation.private import Gradient, Summarise
from marketplace.learning.private.features import fixed_width
from marketplace.learning.private.network import Network, design
from marketplace.learning.private.statistics import exact_statistics
from marketplace.party.policy import local_policy
from marketplace.party.private import features_of, labels_of
from marketplace.party.reading import confirm_reading
from marketplace.party.worker import Worker
from marketplace.privacy.guarantee import budget_of
from marketplace.records import Frozen
from marketplace.schema import Column, Schema
from marketplace.study.regime import regime_of
from marketplace.tasks import task_of

_RUNS, _FEWEST_RUNS = 400, 20  # on each file, for each platform
_PRACTICE = 0.25  # the share of the runs that choose the guess's threshold, and then do not count
_CONFIDENCE = 0.99  # of each error rate's bound
_ROWS = 60  # The others would add the same to both files' answers.
_TIPPED = 500  # rows whose reading a canary may tip
_BLOWN_UP = 1e3
_GREED = 3  # A crafted platform asks for so many times the rounds that it has declared.
_LINEAR = ModelSettings(name="linear", args=FIXED_FEATURES)
_PLANTED = "canary date"  # a column whose last cell alone says whether days or months come first


class CanaryAudit(Frozen):
    format: Literal[2] = 2
    epsilon: float  # as claimed
    delta: float
    runs: int
    lower_bounds: dict[str, float]  # by platform
    epsilon_lower_bound: float
    ceiling: float  # what a worker that hides nothing would get


def run_canaries(settings: Settings, data: Path | None, out: Path) -> dict[str, CanaryAudit]:
    regime_of(settings.protection).check(settings)
    if (runs := settings.trials or _RUNS) < _FEWEST_RUNS:
        raise InputError(f"this audit needs trials={_FEWEST_RUNS} or more")
    return each_seller(settings, data, out, partial(audit_file, settings, runs=runs))


def audit_file(settings: Settings, path: Path, runs: int) -> CanaryAudit:
    guarantee, policy = settings.protection.guarantee, local_policy(None, settings.data.reading())
    assert guarantee is not None
    policy = policy.model_copy(update={"max_epsilon": 1e12, "max_delta": 1e12, "min_rows": 1})
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as name, ExitStack() as stack:

        def opened(file: Path, place: str) -> Worker:
            return stack.enter_context(closing(seller_of(file, policy, Path(name, place, "state"))))

        def planted(place: str, count: int, canary: int, **cells: list[str]) -> Worker:
            rows = np.append(whole.offered[:count], canary)
            return opened(copy_rows(settings, whole.data, rows, Path(name, place), **cells), place)

        whole = opened(path, "whole")
        layout, bounds = own_schema(settings, whole), {}
        y = task_of(layout).position(labels_of(whole.data, whole.offered, layout))
        canaries = whole.offered[[y.argmin(), y.argmax()]]  # Their labels differ most.
        stack.enter_context(_quiet())
        for how in "honest", "crafted":
            pair = [planted(f"{how}{n}", _ROWS, row) for n, row in enumerate(canaries)]
            for worker in pair:  # The owner confirms whatever so few rows leave in doubt.
                worker.owner.doubts()
                confirm_reading(worker.state)
            bounds[how] = _Platform(settings, layout, how == "crafted", pair).bound(runs)
        if layout.columns:
            dates = [f"01/{2 + n % 11:02}/2024" for n in range(len(whole.offered[:_TIPPED]))]
            pair = [
                planted(f"reading{n}", _TIPPED, canaries[0], **{_PLANTED: [*dates, last]})
                for n, last in enumerate(["13/01/2024", "01/13/2024"])
            ]
            bounds["reading"] = _Platform(settings, _of_dates(layout), False, pair).bound(runs)
    return CanaryAudit(
        **guarantee.model_dump(),
        runs=runs,
        lower_bounds=bounds,
        epsilon_lower_bound=max(bounds.values()),
        ceiling=lower_bound(np.repeat([[1.0], [0.0]], runs, axis=1), guarantee),
    )


def lower_bound(scores: np.ndarray, guarantee: Guarantee) -> float:
    """By Clopper and Pearson, from scores (..., 2, runs) that should be higher on the first file.

    If there are several kinds of score, the practice runs choose one.
    """

    def bound(part: np.ndarray, threshold: float) -> float:
        errors = np.array([(part[0] <= threshold).sum(), (part[1] > threshold).sum()])
        count = part.shape[1]
        rates = np.where(errors < count, beta.ppf(_CONFIDENCE, errors + 1, count - errors), 1)
        return math.log(max(*((1 - guarantee.delta - rates) / rates[::-1]), 1))

    every = scores.reshape(-1, *scores.shape[-2:])
    practice, counted = np.split(every, [round(_PRACTICE * every.shape[2])], axis=2)
    choices = [
        (kind, threshold)
        for kind, ordered in enumerate(np.sort(practice.reshape(len(every), -1)))
        for threshold in (ordered.mean(), *(ordered[1:] + ordered[:-1]) / 2)
    ]

    def promise(choice: tuple[int, float]) -> tuple[float, float]:
        own, threshold = practice[choice[0]], choice[1]
        return bound(own, threshold), (own[0] > threshold).sum() - (own[1] > threshold).sum()

    kind, threshold = max(choices, key=promise)
    return bound(counted[kind], threshold)


def _of_dates(layout: Schema) -> Schema:
    """It reads the planted column alone: the days since the middle of February 2024."""
    column = {"columns": [Column(name=f"days ({_PLANTED})")], "shape": (1,), "array_order": []}
    scaling = {"centre": [19_768.0], "scale": [30.0], "squashed": {}, "clipped": {}}
    return layout.model_copy(update=column | scaling)


@contextmanager
def _quiet() -> Iterator[None]:
    """The planted files' doubts are not the owner's."""
    log = logging.getLogger("fedmarket")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


class _Platform:
    """It knows both files, and weighs each answer by the difference that they would make.

    A crafted one blows up the features, and moves their centre so that the two gradients are
    opposed. It also repeats its questions, and asks for more rounds than it has declared.
    """

    def __init__(
        self, settings: Settings, layout: Schema, crafted: bool, workers: list[Worker]
    ) -> None:
        width, self._settings, self._workers = fixed_width(layout), settings, workers
        self._share = 1.0 if crafted else 0.5
        self._asked = [0, *range(_GREED)] if crafted else [0, 1]
        self._network = Network(width, [], task_of(layout))
        centre, weights = np.zeros(width), np.zeros((width + 1, layout.outputs))
        if crafted:
            scale = [own / _BLOWN_UP for own in layout.scale]
            unheld = dict.fromkeys(["limit", "target_limit"])
            layout = layout.model_copy(update={"scale": scale, "clipped": {}, **unheld})
            centre[0] = -(_BLOWN_UP**2)
        every = [np.arange(worker.data.rows) for worker in workers]
        files = [
            (features_of(worker.data, rows, layout), labels_of(worker.data, rows, layout))
            for worker, rows in zip(workers, every, strict=True)
        ]
        if crafted and layout.labels:  # The model then hesitates between the canaries' classes.
            counts = [np.bincount(y, minlength=layout.outputs) for _, y in files]
            weights[0, counts[0] != counts[1]] = 10 / _BLOWN_UP**2
        self._layout, self._arrays = layout, {"centre": centre, "weights": weights.ravel()}
        one, other = (self._exact(*file) for file in files)
        self._gaps = {name: one[name] - other[name] for name in one}
        self._middles = {name: (one[name] + other[name]) / 2 for name in one}

    def bound(self, runs: int) -> float:
        guarantee = self._settings.protection.guarantee
        assert guarantee is not None
        scores = [[self._score(worker, guarantee) for _ in range(runs)] for worker in self._workers]
        return lower_bound(np.moveaxis(np.array(scores), 2, 0), guarantee)

    def _score(self, worker: Worker, guarantee: Guarantee) -> list[float]:
        """One study's, by all answers and by each kind alone. A refusal tells it nothing."""
        agreed = new_study(self._settings, self._layout, _LINEAR, guarantee)
        # Each run names another pilot beyond the file, or it would get the stored statistics.
        fresh = agreed.terms.model_copy(
            update={"pilot": 10**9 + int(agreed.terms.study, 16) % 10**9}
        )
        agreed = agreed.model_copy(update={"terms": fresh})
        statistics = answer(worker, Summarise(agreement=agreed))
        quoted, trained = self._weigh(statistics, statistics.get("scale", np.ones(2))[1]), 0.0
        sigma = 2 * self._network.clip / math.sqrt(self._share * budget_of(guarantee))
        for done in self._asked:
            step = Gradient(agreement=agreed, rows=worker.data.rows, number=done, share=self._share)
            trained += self._weigh(answer(worker, step, **self._arrays), sigma)
        return [quoted + trained, quoted, trained]

    def _exact(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        rows = design(x, self._arrays["centre"])
        gradient = self._network.clipped_sum(self._arrays["weights"], rows, y)
        return exact_statistics(x, y, np.ones(len(y)), self._layout) | {"sum": gradient}

    def _weigh(self, arrays: Arrays, sigma: float) -> float:
        """The logarithm of the ratio of the likelihoods."""
        names = arrays.keys() & self._gaps.keys()
        return sum(np.vdot(arrays[n] - self._middles[n], self._gaps[n]) for n in names) / sigma**2
