"""A market of data frames, taken as far as its schema without a study."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.check.columns import Comparison
from marketplace.config.settings import DataSettings, ReleaseSettings
from marketplace.data.dataset import Labels
from marketplace.data.table import TableData
from marketplace.federation.messages import ReleaseRequest
from marketplace.federation.profile import Terms
from marketplace.party.owner import Owner
from marketplace.party.policy import Policy
from marketplace.schema import Column, Schema
from marketplace.study.layout.profiles import ExactProfiles
from marketplace.study.regime.labels import swap_notes
from seller_client.taming import training_inputs, training_targets

RELEASE = ReleaseSettings(name="groups", t=0.5, k=1, sigma=1, power=2, by_name=True)
TERMS = Terms(study="0", seed=0, pilot=1000, release=RELEASE, labelled=True)


def table(frame):
    columns = {
        name: cells.to_numpy(float)
        if cells.dtype.kind in "biuf"
        else cells.fillna("").to_numpy(str)
        for name, cells in frame.drop(columns="label").items()
    }
    y = frame.label.to_numpy()
    labels = Labels.of_numbers(y) if y.dtype.kind in "iuf" else Labels(y.astype(str))
    return TableData(Path("frame"), columns, labels, len(frame))


class Memory(dict):
    """A ledger that needs no file."""

    transaction, recall, keep = nullcontext, dict.get, dict.__setitem__

    def once(self, key, make):
        return self.setdefault(key, make())


def _pilot(owner):
    return min(len(owner.offered), TERMS.pilot)


class Market:
    """As in a study, the buyer comes first and describes half of its rows."""

    def __init__(self, frames, **settings):
        self.tables = {name: table(frames[name]) for name in sorted(frames, key="buyer".__ne__)}
        buyer, data = self.tables["buyer"], DataSettings(**settings)
        columns = [
            Column(name=name, categories=[] if numeric is False else None)
            for name, numeric in buyer.columns.items()
        ]
        task = "classification" if buyer.labels.kind in ("text", "classes") else "regression"
        outline = Schema(kind="table", shape=buyer.shape, task=task, columns=columns)
        self.owners = {
            name: Owner(
                own, own.order(name)[: own.rows // (1 + (own is buyer))], Policy(), Memory()
            )
            for name, own in self.tables.items()
        }
        asked = ExactProfiles().question(data, outline, TERMS, buyer.rows)
        self.profiles = {n: o.profile(asked, _pilot(o)) for n, o in self.owners.items()}
        self.layout = ExactProfiles().complete(data, outline, asked, self.profiles)
        self.request = ReleaseRequest(terms=TERMS, layout=self.layout, described=asked)

    def notes(self):
        """All that the data check says."""
        released = {n: o.release(self.request, _pilot(o)) for n, o in self.owners.items()}
        if self.layout.labels:
            released = {name: measure.unpacked() for name, measure in released.items()}
        columns = Comparison(self.request.described, self.profiles)
        return [*swap_notes(self.request, released), *columns.findings()]

    def scaling(self, column):
        number = [own.name for own in self.layout.columns].index(column)
        return self.layout.centre[number], self.layout.scale[number]

    def inputs(self, frame):
        return table(frame).inputs(np.arange(len(frame)), self.layout)

    def training(self, name, missing=False):
        own = self.tables[name]
        rows = np.arange(own.rows)
        x = training_inputs(own, rows, own.order(name), self.layout, missing)
        return x, training_targets(own.labels, self.layout)


def readings(seed, rows=600):
    """Three measurements, of which the first two decide the label."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 3))
    frame = pd.DataFrame(z * [10, 8, 0.1] + [50, 15, 0], columns=["age", "heat", "tilt"])
    return frame.assign(label=np.where(z[:, 0] + z[:, 1] + rng.normal(size=rows) > 0, "yes", "no"))


def clinics(make=readings):
    return {"buyer": make(0, 160), "a": make(1, 600), "b": make(2, 600), "c": make(3, 2000)}
