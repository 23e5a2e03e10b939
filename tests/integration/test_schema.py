"""Parties agree on one schema, and the model carries it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

from marketplace import api
from marketplace.errors import InputError
from tests.helpers import QUICK, blobs, codes, noted, on, patients, tables, write_market

pytestmark = pytest.mark.usefixtures("rough_verdicts")


def layout(out):
    with safe_open(f"{out}/model.safetensors", "np") as file:
        return json.loads(file.metadata()["fedmarket"])["layout"]


def test_column_order_and_spelling_change_nothing():
    a, b, buyer = map(patients, range(3))
    clean = api.run(*tables("clean", a=a, b=b, buyer=buyer), *QUICK, budget=200, out="1")
    shouted = b[["label", "ward", "dose", "age"]].assign(label=b.label.str.upper(), id=range(200))
    frames = {"a": a, "b": shouted.rename(columns=str.upper), "buyer": buyer.iloc[:, ::-1]}
    messy = api.run(*tables("messy", **frames), *QUICK, budget=200, out="2")
    assert (messy.rows, messy.achieved, messy.history) == (
        clean.rows,
        clean.achieved,
        clean.history,
    )
    assert layout("2")["labels"] == ["Ill", "Well"]
    assert [note.columns for note in noted(messy, "id_left_out")] == [["ID"]]


def test_an_earlier_study_with_other_sellers_leaves_no_trace(market):
    expected = api.value(*on(market), out="fresh").distance
    (market / "sellers/b.npz").rename("b.npz")
    api.value(*on(market), "runtime.state=kept", out="earlier")
    Path("b.npz").rename(market / "sellers/b.npz")
    assert api.value(*on(market), "runtime.state=kept", out="later").distance == expected


def test_one_scaling_for_all_keeps_a_shift_visible():
    frames = {"near": patients(0), "old": patients(0, shift=40), "buyer": patients(1).iloc[:, :3]}
    result = api.run(*tables("m", **frames), *QUICK, budget=200, out="out")
    assert result.sellers["old"].distance > 2 * result.sellers["near"].distance
    ages = pd.concat([frames["near"], frames["buyer"]]).age  # 'old' lies too far off to be pooled
    assert layout("out")["centre"][0] == pytest.approx(ages.mean())
    assert ages.std() < layout("out")["scale"][0] < 1.5 * ages.std()


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda frame: frame.add_prefix("x").assign(label="Ill"), "'b' has none of the columns"),
        (lambda frame: frame.assign(age="old"), "'age' holds numbers at .* text at 'b'"),
    ],
)
def test_a_mismatch_names_the_party_and_the_column(change, says):
    with pytest.raises(InputError, match=says):
        api.value(*tables("m", a=patients(0), b=change(patients(1)), buyer=patients(2)))


def test_predict_reads_new_rows_by_name(cli):
    api.train(*tables("m", a=patients(0, 600), buyer=patients(1)), mixture={"a": 1}, out="out")
    Path("new.csv").write_text(
        "Ward;note;DOSE;age\neast;x;0,002;\nWEST;y;-0,002;61\nnew;z;0,003;40\n"
    )
    assert cli("predict", "out", "new.csv")[1].split() == ["Ill", "Well", "Ill"]
    Path("new.csv").write_text("ward,age\neast,3\n")
    status, _, errors = cli("predict", "out", "new.csv")
    assert status == 2 and "new.csv has no column 'dose'" in errors


def test_arrays_and_tables_mix_by_position(market):
    expected = api.value(*on(market)).sellers
    x, y = np.load(market / "buyer.npz").values()
    (market / "buyer.npz").unlink()
    pd.DataFrame(x.astype(float)).add_prefix("f").assign(label=y).to_parquet(
        market / "buyer.parquet"
    )
    found = api.value(*on(market), out="mixed")
    assert "matched_by_position" in codes(found)
    assert [s.distance for s in found.sellers.values()] == pytest.approx(
        [s.distance for s in expected.values()], rel=0.03
    )


@pytest.mark.parametrize("names", [[-7, 0, 3, 10**12], ["ünï", "b c", "10", "9"]])
def test_labels_may_be_any_integers_or_strings(tmp_path, names):
    rng = np.random.default_rng(0)
    a, b = ((x, np.array(names)[y]) for x, y in (blobs(rng, 300), blobs(rng, 200)))
    market = write_market(tmp_path / "m", {"a": a}, b)
    api.train(*on(market), mixture={"a": 1}, out="out")
    assert np.mean(np.array(api.predict("out", market / "buyer.npz")) == b[1].astype(str)) > 0.8
