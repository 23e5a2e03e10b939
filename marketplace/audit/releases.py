"""Tries to rebuild an owner's rows from their own release."""

import json
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from marketplace.config.settings import Settings
from marketplace.data.folder import holdings, with_public_facts
from marketplace.data.reader import read
from marketplace.data.simulated import market_folder
from marketplace.errors import InputError, RefusalError
from marketplace.federation.messages import Hello, ReleaseRequest
from marketplace.federation.profile import Terms
from marketplace.files import file_name, write_whole
from marketplace.ot.measure import Measure, shared_measure
from marketplace.party.ledger import Ledger
from marketplace.party.owner import Owner
from marketplace.party.policy import local_policy
from marketplace.party.worker import Worker
from marketplace.privacy import attacks
from marketplace.privacy.releases import get_release
from marketplace.records import Frozen, Role
from marketplace.report.canvas import canvas
from marketplace.runtime.workers import WorkerSpec
from marketplace.schema import Schema
from marketplace.study.regime import regime_of

_SHOWN = 8


class Audit(Frozen):
    format: Literal[1] = 1
    release: str
    rows: int
    identified: float
    identified_without_shared: float
    membership_auc: float | None


@dataclass(frozen=True)
class _Attempt:
    members: np.ndarray
    outsiders: np.ndarray
    informed: np.ndarray  # guesses made with the shared measure
    blind: np.ndarray


def run_audit(settings: Settings, data: Path | None, out: Path) -> dict[str, Audit]:
    """Audit one file, or every party of the market."""
    get_release(settings.release).check_data(settings.data)
    if data is not None:
        found = {data.stem: _audit(settings, data.stem, None, data, out)}
    else:
        with market_folder(settings) as market:
            if market is None:
                raise InputError("an audit runs on the owner's machine; give it a FILE")
            settings = with_public_facts(settings, market)
            found = {
                h.name: _audit(settings, h.name, h.role, h.data, out) for h in holdings(market)
            }
    content = {name: audit.model_dump() for name, audit in found.items()}
    write_whole(out / "audit.json", json.dumps(content, indent=2, ensure_ascii=False) + "\n")
    return found


class _Subject:
    """One party's data, under a schema of its own and with ledgers that are thrown away."""

    def __init__(self, settings: Settings, worker: Worker) -> None:
        self.settings, self.worker, self.data = settings, worker, worker.data
        release, encoder = settings.release, settings.features.encoder
        regime = regime_of(settings.protection)
        header = worker.header(Hello(study="0", release=release, model=None, encoder=encoder))
        self.terms = Terms(
            study="0",
            seed=settings.seed,
            pilot=settings.pilot or regime.usual_pilot,
            release=release,
            labelled=self.data.labels is not None,
        )
        outline = regime.outline(settings, [header])
        own = self.data.labels.names if self.data.labels else []
        labels = settings.data.labels or [*own, "(another party's)", "(yet another)"]
        public = settings.data.model_copy(update={"labels": labels})
        self.asked = regime.profiles.question(public, outline, self.terms, len(worker.offered))
        profile = worker.owner.profile(self.asked, worker.pilot(self.terms))
        self.layout = regime.profiles.complete(public, outline, self.asked, {"": profile})

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        return self.worker.owner.features(rows, self.layout)

    def attack(self, offered: np.ndarray) -> _Attempt:
        """Release these rows as a study would, and undo the release."""
        worker, layout, release = self.worker, self.layout, self.terms.release
        mode = get_release(release)
        pilot = min(worker.pilot(self.terms), len(offered))
        with closing(Ledger(worker.state / str(len(offered)))) as ledger:
            owner = Owner(self.data, offered, worker.policy, ledger)
            request = ReleaseRequest(terms=self.terms, layout=layout, described=self.asked)
            sent, covered = owner.release(request, pilot), mode.covered(owner, pilot)
        sent = Measure(sent.points.astype(np.float32), sent.mass)
        if mode.names_classes(layout, self.terms.labelled):
            sent = sent.unpacked()
        shared = shared_measure(self.terms.seed, release.k, sent.points.shape[1], release.sigma)
        informed = mode.as_rows(attacks.undo_with_shared(sent, shared, release.t), layout)
        floor = -np.array(layout.centre) / layout.scale  # a feature's zero, once scaled
        blind = attacks.undo_without_shared(
            mode.as_rows(sent.points, layout), release.k, release.t, floor
        )
        outsiders = self.data.order(worker.name)[len(covered) :]
        return _Attempt(covered[:pilot], outsiders[:pilot], informed, blind)

    def membership(self, attempt: _Attempt) -> float | None:
        half = self.data.order(self.worker.name)[: self.data.rows // 2]
        few = len(attempt.outsiders) < len(attempt.members) / 2
        if few and len(half) >= self.terms.release.group_size:
            attempt = self.attack(half)
        if not len(attempt.outsiders):
            return None
        inside, outside = self.inputs(attempt.members), self.inputs(attempt.outsiders)
        return attacks.membership_auc(inside, outside, attempt.informed)


def _audit(settings: Settings, name: str, role: Role | None, path: Path, out: Path) -> Audit:
    """A file without a role is a seller's, unless it has no labels."""
    policy = local_policy(None, settings.data.reading())
    policy = policy.model_copy(update={"max_epsilon": 1e3, "max_delta": 1.0})
    role = role or ("seller" if read(path, settings.data.reading()).labels else "buyer")
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch:
        spec = WorkerSpec(name=name, role=role, data=path, policy=policy, state=Path(scratch))
        with closing(spec.open()) as worker:
            try:
                subject = _Subject(settings, worker)
                attempt = subject.attack(worker.offered)
            except RefusalError as error:
                raise InputError(f"{path} cannot be released: {error}") from None
            auc, rows = subject.membership(attempt), subject.inputs(attempt.members)
    informed, best = attacks.closeness(rows, attempt.informed)
    blind, _ = attacks.closeness(rows, attempt.blind)
    shown = np.argsort(informed)[:_SHOWN]
    _draw(
        out / f"{file_name(name)}.png", rows[shown], attempt.informed[best[shown]], subject.layout
    )
    return Audit(
        release=settings.release.name,
        rows=len(rows),
        identified=np.mean(np.minimum(informed, blind) < attacks.RECOVERED),
        identified_without_shared=np.mean(blind < attacks.RECOVERED),
        membership_auc=auc,
    )


def _draw(path: Path, rows: np.ndarray, guesses: np.ndarray, layout: Schema) -> None:
    pictures = len(layout.shape) == 3 and layout.shape[0] in (1, 3) and layout.encoder is None
    figure, panels = canvas(2, len(rows), size=(1.5, 1.6), sharey=not pictures)
    low, span = rows.min(), np.ptp(rows) or 1
    for axes, row in zip(panels, (*rows, *guesses), strict=True):
        if pictures:
            image = ((row - low) / span).clip(0, 1).reshape(layout.shape).transpose(1, 2, 0)
            axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        else:
            axes.plot(row, linewidth=0.8)
        axes.set(xticks=[], yticks=[])
    panels[0].set_ylabel("your row")
    panels[len(rows)].set_ylabel("rebuilt")
    figure.suptitle("The rows that were rebuilt best")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
