"""What the audits of a worker share: small copies of the owner's file, and requests about them."""

import json
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from marketplace.config.settings import Guarantee, ModelSettings, Settings
from marketplace.data.arrays import ArrayData
from marketplace.data.dataset import Dataset
from marketplace.data.folder import holdings
from marketplace.data.images import ImageData
from marketplace.data.rules import with_value_labels
from marketplace.data.simulated import market_folder
from marketplace.data.tables import read_raw_table
from marketplace.errors import InputError
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Agreement, Arrays, Hello, Payload, Sgd
from marketplace.federation.profile import Terms
from marketplace.files import write_whole
from marketplace.party.policy import Policy
from marketplace.party.worker import Worker
from marketplace.records import Frozen
from marketplace.runtime.workers import WorkerSpec
from marketplace.schema import Schema
from marketplace.study.regime import regime_of

A = TypeVar("A", bound=Frozen)


def each_seller(
    settings: Settings, data: Path | None, out: Path, audit: Callable[[Path], A]
) -> dict[str, A]:
    """Audit one file, or every seller of the market, and write audit.json."""
    if data is not None:
        found = {data.stem: audit(data)}
    else:
        with market_folder(settings) as market:
            if market is None:
                raise InputError("an audit runs on the owner's machine; give it a FILE")
            found = {own.name: audit(own.data) for own in holdings(market) if own.role == "seller"}
    content = {name: own.model_dump() for name, own in found.items()}
    write_whole(out / "audit.json", json.dumps(content, indent=2, ensure_ascii=False) + "\n")
    return found


def seller_of(path: Path, policy: Policy, state: Path) -> Worker:
    """The attacker pays, so neither a price nor the size of a free sample stands in its way."""
    policy = policy.model_copy(update={"unpriced": "free", "free_rows": "all"})
    return WorkerSpec(name="own", role="seller", data=path, policy=policy, state=state).open()


def copy_rows(
    settings: Settings, data: Dataset, rows: np.ndarray, to: Path, **cells: list[str]
) -> Path:
    """Write these rows as a file of their own, a table with any further columns of `cells`."""
    to.mkdir(parents=True)
    if isinstance(data, ImageData) and data.labels is not None:
        for number, row in enumerate(rows):
            (folder := to / data.labels.texts[row]).mkdir(exist_ok=True)
            shutil.copy(file := data.path / data.files[row], folder / f"{number}{file.suffix}")
        return to
    if isinstance(data, ArrayData) and data.labels is not None:
        y = data.labels.texts if data.labels.numbers is None else data.labels.numbers
        np.savez(to / "rows.npz", x=data.x[rows], y=y[rows])
        return to / "rows.npz"
    raw = with_value_labels(read_raw_table(data.path, reading := settings.data.reading()), reading)
    table = raw.cells.loc[data.positions[rows]].assign(**cells)
    table.to_csv(to / "rows.csv", sep=raw.delimiter or ",", index=False)
    return to / "rows.csv"


def own_schema(settings: Settings, worker: Worker) -> Schema:
    """The one that a buyer with this very file would bring about."""
    release, regime = settings.release, regime_of(settings.protection)
    hello = Hello(study="0", release=release, model=None, **settings.features.model_dump())
    outline = regime.outline(settings, [worker.header(hello)])
    terms = Terms(study="0", seed=0, pilot=len(worker.offered), release=release, labelled=True)
    asked = regime.profiles.question(settings.data, outline, terms, terms.pilot)
    profile = worker.owner.profile(asked, terms.pilot)
    return regime.profiles.complete(settings.data, outline, asked, {"": profile})


def new_study(
    settings: Settings, layout: Schema, model: ModelSettings, guarantee: Guarantee | None
) -> Agreement:
    terms = Terms(
        study=secrets.token_hex(8),
        seed=0,
        pilot=10**9,
        release=settings.release,
        labelled=True,
        guarantee=guarantee,
    )
    return Agreement(
        terms=terms, layout=layout, model=model, sgd=Sgd(lr=1, batch_size=2), metric=""
    )


def answer(worker: Worker, request: Frozen, **arrays: np.ndarray) -> Arrays:
    """The reply's arrays, of which a refusal has none."""
    reply = worker.answer(Envelope([Payload.of(request, **arrays)]))
    return reply.payloads[0].arrays if reply.payloads else {}
