"""Parquet's types and parts, archives, and the files of SAS, SPSS and Stata."""

import datetime as dt
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from marketplace.config.reading import ReadOptions, Remembered
from marketplace.data.folder import holdings, sole_data
from marketplace.data.reader import read
from marketplace.data.unseen import read_in_memory
from marketplace.errors import InputError
from marketplace.schema import Column
from tests.unit.data.test_tables import codes, from_sheet, from_text, model_of

N = np.arange(60)
ROWS = pd.DataFrame({"dose": N / 8, "sex": 1 + N % 2, "age": np.where(N % 9, N % 30 + 20, 999)})
ROWS["label"] = N // 3 % 2
LABELS = {"sex": {1: "male", 2: "female"}, "age": {999: "unknown"}, "label": {0: "No", 1: "Yes"}}


def parquet(column, **options):
    pq.write_table(pa.table({"x": column, "label": ["a"] * len(column)}), "t.parquet", **options)
    return read(Path("t.parquet"), ReadOptions())


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("form", ["s", "ms", "us", "int96"])
def test_far_dates_keep_their_day(form, zone):
    days = [dt.datetime(year, 6, 15, 12) for year in (1, 1600, 1850, 2024, 2300, 9999)]
    column = pa.array(days, pa.timestamp(form.replace("int96", "us"), zone))
    found = parquet(column, use_deprecated_int96_timestamps=form == "int96").dates["x"]
    assert np.floor(found).tolist() == [(day - dt.datetime(1970, 1, 1)).days for day in days]


def test_never_is_the_last_date():
    last = (dt.date.max - dt.date(1970, 1, 1)).days
    moments = pa.array([0, 2**63 - 1, None]).cast(pa.timestamp("us"))
    dates = pa.array([0, 2**31 - 1, None], pa.int32()).cast(pa.date32())
    for column in moments, dates:
        np.testing.assert_equal(np.floor(parquet(column).dates["x"]), [0, last, np.nan])


def test_durations_are_days_in_every_form():
    stays = pd.Series(pd.to_timedelta([6, 36, -12, None], "h"), name="x")
    frame, layout = stays.to_frame().assign(label="a"), model_of(Column(name="x"))
    found = [
        parquet(pa.array(stays)),
        from_text(frame.to_csv(index=False)),
        read_in_memory(frame, ReadOptions(), layout),
    ]
    for data in found:
        np.testing.assert_equal(data.column("x"), [0.25, 1.5, -0.5, np.nan])
    assert codes(found[0].notes) == ["durations"]
    sheet = [["x", "label"], [dt.timedelta(hours=6), "a"], [dt.timedelta(hours=36), "b"]]
    assert from_sheet(sheet).column("x").tolist() == [0.25, 1.5]


def test_decimals_keep_their_value_and_their_digits():
    small = pa.array([Decimal("1.234"), Decimal("-0.000001"), None], pa.decimal128(38, 18))
    np.testing.assert_equal(parquet(small).column("x"), [1.234, -1e-6, np.nan])
    long = [Decimal(10**18 + n) for n in (1, 2, 1)]
    for column in pa.array(long, pa.decimal128(38, 10)), pa.array(long, pa.decimal256(50, 0)):
        assert parquet(column).texts("x").tolist() == list(map(str, long))


def test_a_folder_of_parts_is_one_table_in_the_order_of_their_numbers():
    Path("m/sellers/north.parquet").mkdir(parents=True)
    for n in range(12):
        part = ROWS[5 * n : 5 * n + 5].assign(**{"late": 1.5} if n > 5 else {})
        part.to_parquet(f"m/sellers/north.parquet/part-{n}.parquet", index=False)
    for name in "_SUCCESS", ".part-0.parquet.crc":
        Path("m/sellers/north.parquet", name).touch()
    ROWS.to_parquet("m/buyer", partition_cols=["sex"])
    seller, buyer = holdings(Path("m"))
    data = read(sole_data(seller.data), ReadOptions())
    assert seller.name == "north" and data.column("dose").tolist() == ROWS.dose.tolist()
    assert np.isnan(data.column("late")).sum() == 30
    data = read(sole_data(buyer.data), ReadOptions())
    assert sorted(zip(data.column("dose"), data.column("sex"), strict=True)) == [
        *zip(ROWS.dose, ROWS.sex, strict=True)
    ]


@pytest.mark.parametrize("name", ["north.zip", "north.csv.zip"])
def test_a_zipped_table(name):
    Path("m/sellers").mkdir(parents=True)
    ROWS.to_csv("m/buyer.csv", index=False)
    with zipfile.ZipFile(f"m/sellers/{name}", "w", zipfile.ZIP_DEFLATED) as archive:
        for member in "export/rows.csv", "__MACOSX/export/._rows.csv", "README.txt":
            archive.write("m/buyer.csv", member)
    seller, buyer = holdings(Path("m"))
    assert seller.name == "north"
    assert (
        read(seller.data, ReadOptions()).fingerprint == read(buyer.data, ReadOptions()).fingerprint
    )
    with zipfile.ZipFile(seller.data, "a") as archive:
        archive.writestr("more.csv", "a,label\n1,x\n")
    with pytest.raises(InputError, match=r"must hold one csv file.*'more\.csv'"):
        read(seller.data, ReadOptions())


def labelled(suffix):
    write = {".sav": pyreadstat.write_sav, ".dta": pyreadstat.write_dta}[suffix]
    write(ROWS, f"t{suffix}", column_labels={"dose": "Daily dose"}, variable_value_labels=LABELS)
    return Path(f"t{suffix}")


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_value_labels_take_the_place_of_codes_unless_only_some_values_have_one(suffix):
    data = read(path := labelled(suffix), ReadOptions())
    assert data.texts("sex").tolist() == ROWS.sex.map(LABELS["sex"]).tolist()
    assert data.labels.names == ["No", "Yes"] and data.meanings == {"dose": "Daily dose"}
    assert data.column("age").tolist() == ROWS.age.tolist()
    assert codes(data.notes) == ["some_value_labels"]
    assert read(path, ReadOptions(numeric=["sex"])).column("sex").tolist() == ROWS.sex.tolist()
    for rule in {"1": "1", "2": "0"}, {"Male": "1", "Female": "0"}:
        assert read(path, ReadOptions(recode={"sex": rule})).column("sex")[:2].tolist() == [1, 0]


def test_a_model_knows_the_codes_behind_its_value_labels():
    reading = Remembered.of(ReadOptions(), read(labelled(".sav"), ReadOptions()).conventions)
    layout = model_of(Column(name="sex", categories=["female", "male"]))
    Path("new.csv").write_text("id,sex\n1,2\n2,1\n3,female\n")
    assert read(Path("new.csv"), reading, layout).texts("sex").tolist() == [
        "female",
        "male",
        "female",
    ]
    for column in Column(name="sex"), Column(name="sex", categories=["1", "2"]):
        assert read(Path("t.sav"), ReadOptions(), model_of(column)).texts("sex")[0] == "1"


def test_what_spss_declares_missing_is_missing_and_its_dates_are_dates():
    rows = ROWS.assign(seen=[dt.date(2024, 1, 1) + dt.timedelta(int(n)) for n in N])
    pyreadstat.write_sav(rows, "t.zsav", compress=True, missing_ranges={"age": [999]})
    data = read(Path("t.zsav"), ReadOptions())
    assert np.isnan(data.column("age")).tolist() == (ROWS.age == 999).tolist()
    assert data.dates["seen"].tolist() == (19723 + N).tolist()


@pytest.mark.parametrize("name", ["t.xpt", "t.por", "t.dta"])
def test_a_file_without_value_labels_reads_as_its_csv(name):
    if name == "t.dta":
        ROWS.to_stata(name, write_index=False)
    else:
        {"t.xpt": pyreadstat.write_xport, "t.por": pyreadstat.write_por}[name](ROWS, name)
    data, plain = read(Path(name), ReadOptions()), from_text(ROWS.to_csv(index=False))
    assert data.fingerprint == plain.fingerprint


@pytest.mark.parametrize("suffix", [".sas7bdat", ".xpt", ".sav", ".dta", ".zip"])
def test_a_damaged_file_is_named(suffix):
    Path(f"t{suffix}").write_bytes(b"no such form " * 100)
    with pytest.raises(InputError, match=f"t{suffix} is not a readable"):
        read(Path(f"t{suffix}"), ReadOptions())


def test_short_floats_keep_the_digits_that_they_were_saved_from():
    rows = pd.DataFrame({"x": [5.1, 4.9, 4.9], "label": [2.1, 3, 2.1]}, dtype="float32")
    rows.to_parquet("t.parquet")
    rows.to_stata("t.dta", write_index=False)
    assert read(Path("t.parquet"), ReadOptions()).labels.names == ["3", "2.1"]
    assert read(Path("t.dta"), ReadOptions()).column("x").tolist() == [5.1, 4.9, 4.9]


def test_sas_takes_its_value_labels_from_the_catalog_beside_it():
    """Both files were written by ReadStat's C library, since no Python one can."""
    with zipfile.ZipFile(Path(__file__).with_name("sas.zip")) as archive:
        archive.extractall()
    data = read(Path("rows.sas7bdat"), ReadOptions())
    assert data.texts("sex")[:2].tolist() == ["male", "female"] and data.dates["seen"][0] == 19723
    np.testing.assert_equal(data.column("dose")[:3], [0, 0.125, np.nan])
    Path("formats.sas7bcat").unlink()
    assert read(Path("rows.sas7bdat"), ReadOptions()).column("sex")[:2].tolist() == [1, 2]
