"""A stored model's export gives the answers that its own release gave."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.exported import assert_answers, assert_exports, cells, export
from tests.formats.samples import SAMPLES, SEVENTH
from tests.formats.scans import write_scans

BUYER = "1/market/buyer.csv"


@pytest.mark.parametrize(
    ("study", "data", "promised"),
    [
        ("2/blend", BUYER, "2/blend"),
        ("2/models/linear", BUYER, "2/models/linear"),
        ("2/models/private", "2/visits/buyer.csv", "2/models/private"),
        ("2/models/regression", "2/visits/buyer.csv", "2/models/regression"),
        ("4/counts", "4/counts/new.csv", "4/counts"),
        ("4/survival", "4/survival/new.csv", "4/survival"),
        ("5/bought", BUYER, "5"),
        ("5/additive/bought", BUYER, "5/additive"),
        ("6/bought/out", "6/more.csv", "6"),
    ],
)
def test_an_export_answers_as_was_promised(cli, study, data, promised):
    root = SAMPLES.parent
    runner = export(cli, root / study)
    assert_answers(runner, cells(root / data), root / promised / "predictions.csv")


def test_the_private_models_of_a_file_with_decimal_commas(cli):
    rows = pd.read_csv(SEVENTH / "new.csv", sep=";", decimal=",").astype(str)
    assert_answers(export(cli, SEVENTH / "bought"), rows, SEVENTH / "predictions.csv")


def test_a_network_of_deep_images_takes_their_stored_values(cli):
    write_scans()
    sample = SAMPLES.parent / "2/models/cnn"
    paths = pd.read_csv(sample / "predictions.csv").path
    x = np.array([Image.open(f"scans/buyer/{path}") for path in paths])[:, None]
    assert_answers(export(cli, sample), x, sample / "predictions.csv")


@pytest.mark.parametrize("study", ["1/study", "2/private", "2/trees"])
def test_a_model_without_a_blend_is_exported(cli, study):
    assert_exports(cli, SAMPLES.parent / study, "market/buyer.csv")


@pytest.mark.parametrize(("study", "column"), [("2/text", "review"), ("2/models/text", "remark")])
def test_free_text_is_refused_by_its_column(cli, tmp_path, study, column):
    status, _, errors = cli("export", SAMPLES.parent / study, "--output", "model.onnx")
    assert status == 2 and f"column '{column}'" in errors and f"data.ignore=[{column}]" in errors
    assert not (tmp_path / "model.onnx").exists()
