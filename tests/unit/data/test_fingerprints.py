"""Ledgers know a file by its fingerprint. Those below were computed by version 0.2.0."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.formats.fingerprints import former_fingerprint

N = np.arange(120)
ROWS = pd.DataFrame(
    {
        "dose": np.where(N % 11, N * 13.25, np.nan),
        "visits": N % 7,
        "flag": N % 3 == 0,
        "zip": np.array(["02134", "10001"])[N % 2],
        "ward": np.array(["Süd", "café", "", "north"])[N % 4],
        "day": [f"{13 + n % 15}.0{1 + n % 9}.2024" for n in N],
        "label": np.array(["ill", "Well", "well", ""])[N % 4],
    }
)
OPTIONS = ReadOptions(categorical=["zip"], dates=["day"])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.csv", ROWS.to_csv),
        ("t.csv", lambda name: ROWS.to_csv(name, sep=";", decimal=",", encoding="cp1252")),
        ("t.tsv", lambda name: ROWS.to_csv(name, sep="\t", encoding="utf-16")),
        ("t.xlsx", ROWS.to_excel),
        ("t.parquet", ROWS.to_parquet),
    ],
)
def test_a_table_keeps_its_fingerprint_in_any_form(name, write):
    write(name)
    data = read(Path(name), OPTIONS)
    assert data.fingerprint[:16] == "b275d3380e7795a4"
    assert former_fingerprint(data, OPTIONS) is None


def test_an_array_keeps_its_fingerprint():
    np.savez("t.npz", x=N.reshape(10, 2, 2, 3).astype(np.uint8), y=N[:10] % 2)
    assert read(Path("t.npz"), ReadOptions()).fingerprint[:16] == "df0d43358acf9e03"


@pytest.mark.parametrize(
    ("rows", "lists", "expected"),
    [
        (120, {}, ("4026f26262003d79", "b275d3380e7795a4")),
        (120, {"keep": ["Remark"]}, ("4026f26262003d79", "dadbace1d86825d3")),
        (120, {"text": ["Remark"]}, ("4026f26262003d79", None)),
        (20, {}, ("871cd9a5bc936c27", "004c6428b78ba354")),
    ],
)
def test_free_text_keeps_its_fingerprint_and_that_of_version_0_1(rows, lists, expected):
    ROWS.assign(remark=[f"Seen by nurse {n} today" for n in N])[:rows].to_csv("t.csv", index=False)
    options = OPTIONS.model_copy(update=lists)
    data = read(Path("t.csv"), options)
    former = former_fingerprint(data, options)
    assert (data.fingerprint[:16], former and former[:16]) == expected
