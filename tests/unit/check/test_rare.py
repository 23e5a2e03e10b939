"""Far labels stay if they are real, and one party's wild cells still do not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace import api
from marketplace.check.strays import tame_targets
from marketplace.experiments.harness import harness
from marketplace.schema import Schema
from tests.helpers import codes, tables


def stays(seed, far=5_000, told=True, share=0.04, rows=400):
    rng = np.random.default_rng(seed)
    rare = rng.permutation(rows) < share * rows
    surgery = rare if told else rng.permutation(rare)
    cost = np.where(
        rare, far * rng.uniform(0.9, 1.1, rows) ** (far % 100 == 0), rng.uniform(20, 200, rows)
    )
    return pd.DataFrame(
        {"surgery": np.where(surgery, "yes", "no"), "age": rng.normal(size=rows), "label": cost}
    )


@pytest.mark.parametrize(
    ("made", "kept"),
    [
        pytest.param([{}, {"share": 0}, {"share": 0}], True, id="a column explains them"),
        pytest.param([{"far": 5_001}] * 3, True, id="a flat fee"),
        pytest.param([{"told": False}] * 3, True, id="all parties have them"),
        pytest.param([{"told": False}] * 2 + [{"share": 0, "rows": 60}], True, id="a small buyer"),
        pytest.param([{"told": False}, {"share": 0}, {"share": 0}], False, id="one party's"),
        pytest.param([{"told": False}] * 2 + [{"share": 0}], False, id="the sellers'"),
        pytest.param([{"far": 9_999}] * 3, False, id="a code for missing"),
    ],
)
def test_which_far_labels_are_trained_on(made, kept):
    frames = {
        name: stays(n, **own)
        for n, (name, own) in enumerate(zip(("a", "b", "buyer"), made, strict=True))
    }
    with harness([*tables("m", **frames), "model=linear"]) as bench:
        layout = bench.agreement.layout
    y = tame_targets(
        ((frames["a"].label - layout.target_centre) / layout.target_scale).to_numpy(), layout
    )
    trained = y * layout.target_scale + layout.target_centre
    assert trained == pytest.approx(frames["a"].label) if kept else trained.max() < 201


def test_a_stay_with_surgery_is_predicted_at_its_cost_despite_a_sellers_wild_cell(rough_verdicts):
    frames = {name: stays(seed) for seed, name in enumerate(("a", "b", "buyer"))}
    frames["b"].loc[0, "label"] = 1e9
    quick = "training.rounds=15", "model.args.trees=30"
    result = api.train(
        *tables("m", **frames), *quick, mixture={"a": 1, "b": 1}, budget=800, out="s"
    )
    Path("new.csv").write_text("surgery,age\nyes,0\nno,0\n")
    assert api.predict("s", "new.csv") == pytest.approx([5_000, 110], abs=250)
    assert "rare_targets" in codes(result)


def test_a_wild_count_is_tamed_and_one_that_its_exposure_explains_is_not():
    layout = Schema(kind="array", shape=(1,), task="counts", target_limit=10)
    usual = np.append(np.full(200, 3.0), [3, 4_000])
    counts = np.append(np.random.default_rng(0).poisson(3, 200), [4_100, 4_100])
    assert tame_targets(np.column_stack([counts, usual]), layout)[:, 0].tolist() == [
        *counts[:200],
        3,
        4_100,
    ]
