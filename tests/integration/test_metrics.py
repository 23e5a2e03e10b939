"""Whole studies under the metrics, and the mistakes that a choice of metric allows."""

import numpy as np
import pytest

from tests.helpers import QUICK, patients, result_in, tables


def clinics(change=lambda frame: frame, buyer=None):
    frames = {name: change(patients(seed)) for seed, name in enumerate(["a", "b", "buyer"])}
    if buyer is not None:
        frames["buyer"] = buyer(frames["buyer"])
    return *tables("clinics", **frames), *QUICK, "out=study"


def doses(frame):
    return frame.assign(label=frame.dose * 1e4 + np.sin(np.arange(len(frame))))


def test_a_study_of_roc_auc(cli):
    status, output, _ = cli("run", *clinics(), "metric=roc_auc")
    result = result_in("study")
    assert status == 0 and "ROC AUC" in output
    assert result["achieved"]["score"] > 0.8 and result["predicted"]["high"] <= 1


def test_a_study_whose_r2_is_negative(cli):
    market = clinics(doses, buyer=lambda frame: frame.assign(label=-frame.label))
    status, output, _ = cli("run", *market, "metric=r2", "own_rows=false", "budget=200")
    result = result_in("study")
    assert status == 0 and "worse than always answering your mean" in output
    assert result["achieved"]["score"] < 0 and result["predicted"]["low"] < 0


@pytest.mark.parametrize(
    ("metric", "change", "label"), [("roc_auc", lambda frame: frame, "Well"), ("r2", doses, 2.5)]
)
def test_a_buyer_whose_labels_are_all_alike(cli, metric, change, label):
    market = clinics(change, buyer=lambda frame: frame.assign(label=label))
    status, _, errors = cli("run", *market, f"metric={metric}")
    assert status == 2 and "is undefined" in errors and "choose metric=" in errors


def test_a_buyer_with_one_positive_row_is_told_how_many_it_needs(cli):
    market = clinics(
        lambda frame: frame,
        buyer=lambda frame: frame.assign(label=["Ill", *["Well"] * (len(frame) - 1)]),
    )
    status, _, errors = cli("run", *market, "metric=roc_auc")
    assert status == 2 and "two classes, each with two rows or more" in errors


@pytest.mark.parametrize(
    ("settings", "cure"),
    [(["metric=rmse"], "roc_auc"), (["metric=f1", "data.task=regression"], "r2")],
)
def test_a_metric_of_the_other_task(cli, settings, cure):
    status, _, errors = cli("run", *clinics(), *settings)
    assert status == 2 and settings[0] in errors and cure in errors
