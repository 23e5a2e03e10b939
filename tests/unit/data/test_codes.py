"""Codes are text, and numbers stay numbers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from marketplace.codes import agreed_codes, find_codes
from marketplace.config.compose import configure
from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.errors import InputError
from marketplace.schema import Schema
from tests.unit.data.test_tables import codes, from_cells, from_text

LONG = "900000000000000301", "900000000000000302"


def labels_of(cells, **options):
    return from_text("a,label\n" + "".join(f"0.5,{cell}\n" for cell in cells), **options)


@pytest.mark.parametrize(
    "written",
    [
        ("0117", "117"),
        ("2.1", "2.10"),
        LONG,
        ("007", "012"),
        ("+1", "-1"),
        ("1E1", "10"),
        ("9" * 40, "1"),
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_classes_stay_apart_and_keep_their_spelling(written, suffix):
    rows = pd.DataFrame({"a": 0.5, "label": [*written] * 10})
    {".csv": rows.to_csv, ".xlsx": rows.to_excel, ".parquet": rows.to_parquet}[suffix](
        f"t{suffix}", index=False
    )
    labels = read(Path(f"t{suffix}"), ReadOptions()).labels
    assert [labels.names[code] for code in labels.codes] == rows.label.tolist()


def test_quantities_with_other_zeros_are_still_quantities():
    data = labels_of(["2.1", "2.10", "3.5"] * 10)
    assert data.labels.kind == "numbers" and data.labels.numbers[:3].tolist() == [2.1, 2.1, 3.5]
    assert codes(data.notes) == ["labels_with_other_zeros"]


def test_many_codes_with_zeros_are_not_taken_for_quantities():
    assert labels_of([f"{n * 37:04}" for n in range(30)] * 3).labels.kind == "unclear"


def test_a_spelling_alone_does_not_change_the_fingerprint():
    assert labels_of(["007", "12.0"]).fingerprint == labels_of(["7", "12"]).fingerprint
    assert labels_of(["007", "7"]).fingerprint != labels_of(["7", "7"]).fingerprint


def test_between_files_codes_go_by_value_unless_one_file_tells_them_apart():
    assert agreed_codes([["007", "2.50"], ["7", "2.5", "True"], ["1"]]) == ["007", "2.50", "True"]
    assert agreed_codes([["117"], ["0117", "117.0"]]) == ["117", "0117"]
    assert find_codes(["117", "0117", "00117", "42.0", "x"], ["0117", "117", "042"]) == [
        1,
        0,
        -1,
        2,
        -1,
    ]
    layout = Schema(kind="table", shape=(1,), task="classification", labels=["007", "012"])
    assert labels_of(["12", "7"]).labels.under(layout).tolist() == [1, 0]


@pytest.mark.parametrize("cells", [["0117", "117", "42"], [*LONG, "409"]])
@pytest.mark.parametrize("lead", [0, 200])
def test_a_feature_whose_codes_would_merge_is_text(cells, lead):
    data = from_cells([cells[2]] * lead + cells * 20)
    assert data.texts("x")[-3:].tolist() == cells and codes(data.notes) == ["codes_as_text"]
    assert from_cells(cells * 20, numeric=["x"]).columns["x"] is True


def test_long_ids_stay_different_people():
    rows = "".join(f"0.5,{900000000000000000 + n // 2},x\n" for n in range(200))
    assert len(set(from_text(f"a,patient_id,label\n{rows}").ids["patient_id"]())) == 100


def test_categories_that_are_merged_on_purpose_get_a_note():
    assert codes(from_cells(["North", "north", "south"]).notes) == ["categories_merged"]
    data = from_cells(["038.0", "38", "V45"], categorical=["x"])
    assert data.texts("x").tolist() == ["038", "38", "v45"] and data.notes == []


@pytest.mark.parametrize("known", [("no", "yes"), ("0", "1"), ("True", "False"), ("0.5", "1.5")])
@pytest.mark.parametrize("missing", ["-9", "-9.0", ".", "#DIV/0!"])
def test_a_code_for_missing_is_missing_in_a_label_of_any_type(known, missing):
    data = labels_of([*known, missing] * 3, missing=["-9"])
    assert data.rows == 6 and set(data.labels.names) == set(known)


def test_a_code_for_missing_is_missing_among_arrays_and_images_too():
    options = ReadOptions(missing=["-9", "unknown"])
    for y in [0, -9, 1], [0.5, -9.0, 1.5], ["a", "Unknown", "b"]:
        np.savez("t.npz", x=np.arange(3.0), y=y)
        assert read(Path("t.npz"), options).x.ravel().tolist() == [0, 2]
    for name in "007", "7", "unknown":
        Path("im", name).mkdir(parents=True)
        Image.new("L", (4, 4)).save(f"im/{name}/1.png")
    assert read(Path("im"), options).labels.names == ["007", "7"]


@pytest.mark.parametrize("limit", ["<0.5", "< 0.5", "≤0.5", ">100", "ND", "negative"])
def test_a_measurement_that_is_mostly_a_limit_is_refused_until_it_has_a_rule(limit):
    cells = [limit] * 80 + [f"{1 + n / 7:.2f}" for n in range(20)]
    with pytest.raises(InputError, match=r"line 2: .*recode: \{x: "):
        from_cells(cells)
    assert from_cells(cells, recode={"x": {limit: "0.25"}}).column("x")[79:81].tolist() == [0.25, 1]


def test_bands_are_categories():
    assert from_cells(["<20", "20-50", ">50"] * 5).columns["x"] is False


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("\uff11\uff12\uff0e\uff15", 12.5),
        ("\uff0d\uff11\uff0c\uff12\uff10\uff10\uff0e\uff15", -1200.5),
        ("\u0661\u066b\u0665", 1.5),
        *((error, np.nan) for error in ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")),
    ],
)
def test_further_ways_to_write_a_number(cell, value):
    np.testing.assert_equal(from_cells([cell, "0.25", "1.75"]).column("x"), [value, 0.25, 1.75])


@pytest.mark.parametrize(
    "form",
    [
        *("%m/%d/%Y %I:%M %p", "%m/%d/%Y, %I:%M:%S %p", "%Y-%m-%d %I:%M:%S.%f %p"),
        *("%b %d, %Y %I:%M%p", "%d-%b-%Y %I:%M\u202f%p", "%d%b%Y:%H:%M:%S", "%Y-%m-%d %I %p"),
    ],
)
def test_times_of_day_in_any_form(form):
    moments = pd.date_range("2024-01-13", periods=48, freq="h")
    for cells in moments.strftime(form), moments.strftime(form).str.replace("PM", "p.m."):
        days = from_cells(cells).dates["x"]
        assert days == pytest.approx((moments - pd.Timestamp(0)) / pd.Timedelta(days=1), abs=1e-6)


def test_a_spreadsheets_days_without_a_telling_name_get_a_note():
    data = from_text("visit,label\n" + "".join(f"{45000 + n / 4},x\n" for n in range(30)))
    assert codes(data.notes) == ["possible_dates"]


def test_a_few_values_with_other_trailing_zeros_are_codes_and_many_get_a_note():
    data = from_cells(["250.1", "250.10", "401.9"] * 50)
    assert data.texts("x")[:2].tolist() == ["250.1", "250.10"]
    data = from_cells([f"{n / 10:.{digits}f}" for n in range(100) for digits in (1, 2)])
    assert data.column("x")[2:4].tolist() == [0.1, 0.1] and codes(data.notes) == ["other_zeros"]
    assert from_cells([f"{n / 20:.2f}" for n in range(200)]).notes == []


@pytest.mark.parametrize("code", ["0117", "117", "2.10", "2.1"])
def test_a_code_for_missing_spares_the_codes_of_its_value(code):
    cells = ["0117", "117", "2.10", "2.1"]
    options = configure(["data.categorical=[x]", f"data.missing=[{code}]"]).data.reading()
    data = from_cells(cells, **options.model_dump())
    assert data.texts("x").tolist() == ["" if cell == code else cell for cell in cells]
    assert set(labels_of(cells, missing=[code], categorical=["label"]).labels.names) == {*cells} - {
        code
    }


def test_codes_with_a_point_can_be_the_labels_beside_decimal_commas():
    data = from_text("a;label\n70,5;250.01\n1,25;250.1\n", categorical=["label"])
    assert data.labels.names == ["250.01", "250.1"] and data.column("a")[0] == 70.5
