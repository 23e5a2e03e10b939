"""An owner attacks its own release. Nothing leaves the machine, and no privacy is spent."""

import json
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from marketplace.data.encoder import distance_inputs
from marketplace.data.folder import holdings, with_public_facts
from marketplace.errors import InputError
from marketplace.files import file_name, write_whole
from marketplace.lab import attacks
from marketplace.lab.markets import market_folder
from marketplace.party.ledger import Ledger
from marketplace.party.policy import local_policy
from marketplace.party.private import feature_map
from marketplace.party.releaser import Releaser
from marketplace.platform import consensus
from marketplace.protocol.base import Frozen, Role
from marketplace.protocol.messages import DP_WIDTH, Hello, Release, Terms
from marketplace.protocol.schema import Schema
from marketplace.protocol.settings import PILOT, Settings
from marketplace.report.canvas import canvas
from marketplace.runtime.workers import WorkerSpec
from marketplace.transport.measure import Measure, shared_measure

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
    layout: Schema
    members: np.ndarray
    informed: np.ndarray  # guesses made with the shared measure
    blind: np.ndarray


def run_audit(settings: Settings, data: Path | None, out: Path) -> dict[str, Audit]:
    """Audit one file, or every party of the market."""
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


def _audit(settings: Settings, name: str, role: Role | None, path: Path, out: Path) -> Audit:
    policy = local_policy(None, settings.data.reading())
    policy = policy.model_copy(update={"max_epsilon": 1e3, "max_delta": 1.0})
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch:
        spec = WorkerSpec(
            name=name, role=role or "buyer", data=path, policy=policy, state=Path(scratch)
        )
        with closing(spec.open()) as worker:
            hello = Hello(
                study="0", release=settings.release, model=None, encoder=settings.features.encoder
            )
            outline = consensus.outline(settings, [worker.header(hello)])
            data, order = worker.data, worker.data.order(name)
            terms = Terms(
                study="0",
                seed=settings.seed,
                pilot=settings.pilot or PILOT,
                release=settings.release,
                labelled=data.labels is not None,
            )
            offered = worker.offered if role else order
            pilot = worker.pilot(terms) if role else min(terms.pilot, len(order))
            attempt = _attack(
                settings, outline, terms, Releaser(data, offered, policy, worker.ledger), pilot
            )
        audited = attempt.members[:pilot]
        rows = distance_inputs(data, audited, attempt.layout)
        tested = attempt
        if len(order) - len(attempt.members) < len(audited) / 2:  # membership needs outsiders
            half = order[: len(order) // 2]
            with closing(Ledger(Path(scratch, "half"))) as ledger:
                releaser = Releaser(data, half, policy, ledger)
                enough = len(half) >= settings.release.group_size
                tested = (
                    _attack(
                        settings, outline, terms, releaser, min(pilot, len(half)), attempt.layout
                    )
                    if enough
                    else attempt
                )
    outsiders, auc = order[len(tested.members) :][:pilot], None
    if len(outsiders):
        inside, outside = (
            distance_inputs(data, r, tested.layout) for r in (tested.members[:pilot], outsiders)
        )
        auc = attacks.membership_auc(inside, outside, tested.informed)
    (informed, best), (blind, _) = (
        attacks.closeness(rows, g) for g in (attempt.informed, attempt.blind)
    )
    shown = np.argsort(informed)[:_SHOWN]
    _draw(
        out / f"{file_name(name)}.png", rows[shown], attempt.informed[best[shown]], attempt.layout
    )
    return Audit(
        release=settings.release.name,
        rows=len(rows),
        identified=np.mean(np.minimum(informed, blind) < attacks.RECOVERED),
        identified_without_shared=np.mean(blind < attacks.RECOVERED),
        membership_auc=auc,
    )


def _attack(
    settings: Settings,
    outline: Schema,
    terms: Terms,
    releaser: Releaser,
    pilot: int,
    layout: Schema | None = None,
) -> _Attempt:
    """Make the release as a study would, with a schema of this party's own, and undo it."""
    labels, release = releaser.data.labels, terms.release
    names = [*(labels.names if labels else []), "(another party's)", "(yet another)"]
    public = settings.data.model_copy(update={"labels": settings.data.labels or names})
    asked = consensus.question(public, outline, terms, len(releaser.offered))
    layout = layout or consensus.complete(
        public, outline, asked, {"": releaser.profile(asked, pilot)}
    )
    sent = releaser.release(Release(terms=terms, layout=layout, described=asked), pilot)
    sent = Measure(sent.points.astype(np.float32), sent.mass)
    shared = shared_measure(terms.seed, release.k, sent.points.shape[1], release.sigma)
    informed, width = attacks.undo_with_shared(sent, shared, release.t), layout.feature_width
    points = sent.points[:, :width]
    if release.name == "dp":
        informed, points = _lifted(informed, layout), _lifted(sent.points, layout)
    floor = -np.array(layout.centre) / layout.scale  # a feature's zero, once scaled
    blind = attacks.undo_without_shared(points, release.k, release.t, floor)
    return _Attempt(layout, releaser.covered(terms, pilot), informed[:, :width], blind)


def _lifted(points: np.ndarray, layout: Schema) -> np.ndarray:
    """The shortest rows that the private feature map would send to these points."""
    width = layout.feature_width
    origin = feature_map(np.zeros((1, width)), layout)
    axes = (np.eye(min(256, width - start), width, start) for start in range(0, width, 256))
    matrix = np.vstack([feature_map(part, layout) for part in axes]) - origin
    return (points[:, : min(width, DP_WIDTH)] - origin) @ np.linalg.pinv(matrix)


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
