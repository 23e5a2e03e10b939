"""Tests `privacy.epsilon` as Jagielski, Ullman and Oprea (2020) do, by telling two stocks apart.

The stocks differ in one planted row. The real worker answers many studies on each, and a platform
that knows both guesses which it has met. How often it errs bounds epsilon from below.
"""

import json
import math
import secrets
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.stats import beta

from marketplace.config.settings import Guarantee, Settings
from marketplace.data.folder import holdings
from marketplace.data.simulated import market_folder
from marketplace.errors import InputError
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Agreement, Arrays, Hello, Payload, Sgd
from marketplace.federation.private import Gradient, Summarise
from marketplace.federation.profile import Terms
from marketplace.files import write_whole
from marketplace.learning.private.descent import CLIP
from marketplace.learning.private.features import fixed_width
from marketplace.learning.private.gradients import Rows, design
from marketplace.learning.private.statistics import exact_statistics, finite_targets, sensitivity
from marketplace.party.policy import local_policy
from marketplace.party.worker import Worker
from marketplace.privacy.guarantee import STATISTICS_SHARE, round_share
from marketplace.records import Frozen
from marketplace.runtime.workers import WorkerSpec
from marketplace.schema import Schema
from marketplace.study.regime import regime_of
from marketplace.tasks import private_task

_RUNS, _FEWEST_RUNS = 400, 20  # on each stock, for each platform
_PRACTICE = 0.25  # the share of the runs that choose the guess's threshold, and then do not count
_CONFIDENCE = 0.99  # of each error rate's bound
_ROWS = 20  # The others would add the same to both stocks' answers.
_BLOWN_UP = 1e3
_GREED = 3  # A crafted platform asks for so many times the rounds that it has declared.


class CanaryAudit(Frozen):
    format: Literal[2] = 2
    epsilon: float  # as claimed
    delta: float
    runs: int
    lower_bounds: dict[str, float]  # by platform
    epsilon_lower_bound: float
    ceiling: float  # what a worker that hides nothing would get


def run_canaries(settings: Settings, data: Path | None, out: Path) -> dict[str, CanaryAudit]:
    """Audit one file, or every seller of the market."""
    regime_of(settings.protection).check(settings)
    runs = settings.trials or _RUNS
    if runs < _FEWEST_RUNS:
        raise InputError(f"this audit needs trials={_FEWEST_RUNS} or more")
    if data is not None:
        found = {data.stem: audit_file(settings, data, runs)}
    else:
        with market_folder(settings) as market:
            if market is None:
                raise InputError("an audit runs on the owner's machine; give it a FILE")
            sellers = [own for own in holdings(market) if own.role == "seller"]
            found = {own.name: audit_file(settings, own.data, runs) for own in sellers}
    content = {name: audit.model_dump() for name, audit in found.items()}
    write_whole(out / "audit.json", json.dumps(content, indent=2, ensure_ascii=False) + "\n")
    return found


def audit_file(settings: Settings, path: Path, runs: int) -> CanaryAudit:
    guarantee, policy = settings.protection.guarantee, local_policy(None, settings.data.reading())
    assert guarantee is not None
    policy = policy.model_copy(update={"max_epsilon": 1e12, "max_delta": 1e12, "min_rows": 1})
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch:
        spec = WorkerSpec(name="own", role="seller", data=path, policy=policy, state=Path(scratch))
        with closing(spec.open()) as worker:
            layout = _schema(settings, worker)
            y = worker.private.features(len(worker.offered), layout)[1]
            canaries = worker.offered[[y.argmin(), y.argmax()]]  # Their labels differ most.
        bounds = {}
        for name, crafted in (("honest", False), ("crafted", True)):
            with closing(spec.open()) as one, closing(spec.open()) as other:
                for worker, canary in zip((one, other), canaries, strict=True):
                    worker.offered[0] = canary
                platform = _Platform(settings, layout, crafted, (one, other))
                scores = np.array([[platform.score(w) for _ in range(runs)] for w in (one, other)])
            bounds[name] = lower_bound(scores, guarantee)
    return CanaryAudit(
        **guarantee.model_dump(),
        runs=runs,
        lower_bounds=bounds,
        epsilon_lower_bound=max(bounds.values()),
        ceiling=lower_bound(np.repeat([[1.0], [0.0]], runs, axis=1), guarantee),
    )


def lower_bound(scores: np.ndarray, guarantee: Guarantee) -> float:
    """From scores (2, runs) that should be higher on the first stock, by Clopper and Pearson."""

    def bound(part: np.ndarray, threshold: float) -> float:
        errors = np.array([(part[0] <= threshold).sum(), (part[1] > threshold).sum()])
        count = part.shape[1]
        rates = np.where(errors < count, beta.ppf(_CONFIDENCE, errors + 1, count - errors), 1)
        return math.log(max(*((1 - guarantee.delta - rates) / rates[::-1]), 1))

    practice, counted = np.split(scores, [round(_PRACTICE * scores.shape[1])], axis=1)
    ordered = np.sort(practice.ravel())
    thresholds = [practice.mean(), *(ordered[1:] + ordered[:-1]) / 2]
    return bound(counted, max(thresholds, key=lambda threshold: bound(practice, threshold)))


def _schema(settings: Settings, worker: Worker) -> Schema:
    """The one that a buyer with this very file would bring about."""
    release, features = settings.release, settings.features
    hello = Hello(study="0", release=release, model=None, **features.model_dump())
    regime = regime_of(settings.protection)
    outline = regime.outline(settings, [worker.header(hello)])
    terms = Terms(study="0", seed=0, pilot=len(worker.offered), release=release, labelled=True)
    asked = regime.profiles.question(settings.data, outline, terms, terms.pilot)
    profile = worker.owner.profile(asked, terms.pilot)
    return regime.profiles.complete(settings.data, outline, asked, {"": profile})


class _Platform:
    """It knows both canaries, and weighs each answer by the difference that they would make.

    A crafted one blows up the features, and moves their centre so that the two gradients are
    opposed. It also repeats its questions, and asks for more rounds than it has declared.
    """

    def __init__(
        self, settings: Settings, layout: Schema, crafted: bool, workers: tuple[Worker, Worker]
    ) -> None:
        width, self._settings = fixed_width(layout), settings
        self._rounds = 1 if crafted else 2
        self._asked = [0, *range(_GREED)] if crafted else [0, 1]
        self._rows = min(_ROWS, len(workers[0].offered))
        centre, weights = np.zeros(width), np.zeros((width + 1, layout.outputs))
        if crafted:
            scale = [own / _BLOWN_UP for own in layout.scale]
            layout = layout.without_limits().model_copy(update={"scale": scale, "clipped": {}})
            centre[0] = -(_BLOWN_UP**2)
        canaries = [worker.private.features(1, layout) for worker in workers]
        if crafted and layout.labels:  # The model then hesitates between the canaries' classes.
            weights[0, [y[0] for _, y in canaries]] = 10 / _BLOWN_UP**2
        self._layout, self._arrays = layout, {"centre": centre, "weights": weights}
        one, other = (self._contribution(*canary) for canary in canaries)
        # An answer counts by the inverse of its variance, as in the ratio of the likelihoods.
        precision = dict.fromkeys(one, STATISTICS_SHARE / sensitivity(layout) ** 2)
        precision["gradient"] = round_share(self._rounds) / (2 * CLIP) ** 2 / (1 + crafted)
        self._gaps = {name: (one[name] - other[name]) * precision[name] for name in one}

    def score(self, worker: Worker) -> float:
        """Run one study. A refusal tells it nothing."""
        release, guarantee = self._settings.release, self._settings.protection.guarantee
        terms = Terms(
            study=secrets.token_hex(8),
            seed=0,
            pilot=self._rows,
            release=release,
            labelled=True,
            guarantee=guarantee,
        )
        sgd = Sgd(lr=1, batch_size=2)
        model = regime_of(self._settings.protection).model(self._settings.model)
        agreed = Agreement(terms=terms, layout=self._layout, model=model, sgd=sgd, metric="")
        first = worker.answer(Envelope([Payload.of(Summarise(agreement=agreed))]))
        if first.status != "ok":
            raise InputError(f"{worker.data.path} cannot be audited: {first.reason}")
        score = self._weigh(first.payloads[0].arrays)
        for done in self._asked:
            request = Gradient(agreement=agreed, rows=self._rows, round=done, rounds=self._rounds)
            for reply in worker.answer(Envelope([Payload.of(request, **self._arrays)])).payloads:
                score += self._weigh(reply.arrays)
        return score

    def _contribution(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        layout, arrays = self._layout, self._arrays
        rows = Rows(design(x, arrays["centre"]), finite_targets(y, layout), private_task(layout))
        return exact_statistics(x, y, layout) | {"gradient": rows.clipped_sum(arrays["weights"])}

    def _weigh(self, arrays: Arrays) -> float:
        return sum(float((array * self._gaps[name]).sum()) for name, array in arrays.items())
