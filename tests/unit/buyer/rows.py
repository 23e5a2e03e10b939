"""A buyer's rows from arrays, and the assessment of given outputs on them."""

from pathlib import Path

import numpy as np

from buyer_client import scoring
from buyer_client.later_rows import LaterRows
from buyer_client.own_rows import Answers, OwnRows
from marketplace.config.compose import configure
from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.federation.messages import Agreement, Sgd
from marketplace.federation.profile import Terms
from marketplace.schema import Schema
from marketplace.split import Split


def own_rows(x, y, metric, groups=None, dated=False):
    """If `dated`, the rows are in the order of time, and the last quarter judges."""
    np.savez("buyer.npz", x=x, y=y)
    settings, classes = configure(["model=mlp"]), y.dtype.kind == "i"
    task, labels = ("classification", ["0", "1"]) if classes else ("regression", [])
    agreement = Agreement(
        terms=Terms(study="0", seed=0, pilot=10, release=settings.release, labelled=True),
        layout=Schema(kind="array", shape=x.shape[1:], task=task, labels=labels),
        model=settings.model,
        sgd=Sgd(lr=0.1, batch_size=8),
        metric=metric,
        own_rows=True,
    )
    split = Split(len(y), groups, *[np.arange(1.0 * len(y)), 0.75 * len(y)] * dated)
    halves = split.halves(np.arange(len(y)))
    kind = LaterRows if dated else OwnRows
    return kind(read(Path("buyer.npz"), ReadOptions()), split, halves, agreement, {})


def assess(rows, own, chosen, neutral=None):
    """Without `neutral`, no row helped to choose the purchase."""
    own, chosen = Answers.of(rows.task, own), Answers.of(rows.task, chosen)
    neutral = chosen if neutral is None else Answers.of(rows.task, neutral)
    return scoring.assess(rows, own, chosen, neutral)
