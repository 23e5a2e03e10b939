"""A file that is read in parts gives what it gives as a whole: values, lines and errors."""

import csv
import gzip
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from marketplace.config.reading import Conventions, ReadOptions, Remembered
from marketplace.data import delimited, packed, parquet, unseen
from marketplace.data.reader import read
from marketplace.errors import InputError
from marketplace.schema import Column
from tests.unit.data.test_tables import model_of

ROWS = 24
LAYOUT = model_of(
    Column(name="ward", categories=["a", "b"]), Column(name="x"), Column(name="y")
).model_copy(update={"dates": {"seen": ["seen"]}})
# What a column's cells mostly are, and what may stand among them.
NUMBERS = ["7", "1.5", "1,5", "1.234", "1,234", "1", "true", "", "2 days", "$3", "5%", "low"]
ODD_NUMBERS = [*NUMBERS, "NA", "none", "1e99", "12o", "1.234,5", "1,234.5", "0.25", "0,25"]
DATES = ["2024-01-31", "03/04/2024", "20240131", "45000", ""]
ODD_DATES = [*DATES, "13/04/2024", "14/04/2024", "04/13/2024", "04/14/2024", "soon"]
ODD_WORDS = ["süd", 'a "b"', "two\nlines", "two\rlines", "a;b,c", "# a", "", "Total", "average"]
ODD_LINES = ["", "# a remark", "x", ";;;", ",,,", "ward,x,y,seen", 'a,"open', "a,1,2,3,4", "\t\t\t"]


def in_parts(monkeypatch):
    monkeypatch.setattr(packed, "_BLOCK", 40)
    monkeypatch.setattr(delimited, "_PIECE", 120)
    monkeypatch.setattr(delimited, "_FOR_A_COLUMN", 1)
    monkeypatch.setattr(parquet, "_BATCH", 200)
    monkeypatch.setattr(parquet, "_FOR_A_COLUMN", 1)
    monkeypatch.setattr(unseen, "BATCH", 4)
    monkeypatch.setattr(unseen, "_MOST_BATCHES", 2)


def outcome(reader):
    """The error, or each column's values beside the lines."""
    try:
        parts = reader()
    except InputError as error:
        return str(error)
    assert all(data.rows % 4 == 0 for data in parts[:-1])
    columns = [{"line": data.positions} | data.values | data.dates for data in parts]
    return {n: list(map(str, np.concatenate([own[n] for own in columns]))) for n in columns[0]}


def both(monkeypatch, path, options=None, layout=LAYOUT):
    path, options, parts = Path(path), options or ReadOptions(), []

    def streamed():
        parts.extend(part.data for part in unseen.streamed(path, options, layout, None, list))
        return parts

    whole = outcome(lambda: [read(path, options, layout)])
    with monkeypatch.context() as patch:
        in_parts(patch)
        assert outcome(streamed) == whole
    assert isinstance(whole, str) or len(parts) > 2
    return whole


def written(rows, path="t.csv", delimiter=";", **changes):
    """Rows of the same cells, but for `changes`, which are by column and row."""
    cells = {"ward": "a", "x": "1", "y": "2", "seen": "2024-01-31"} | rows
    frame = pd.DataFrame(cells, range(ROWS))
    for name, own in changes.items():
        frame.loc[list(own), name] = list(own.values())
    frame.to_csv(path, sep=delimiter, index=False)
    return path


def random_file(rng):
    def column(usual, odd):
        cells = [str(rng.choice(usual[: rng.choice([2, 2, len(usual)])]))] * ROWS
        for row in rng.integers(ROWS, size=rng.choice([0, 0, 0, 1, 3])):
            cells[row] = str(rng.choice(odd))
        return cells

    columns = [
        column(["a", "b", "average"], ODD_WORDS),
        *(column(NUMBERS, ODD_NUMBERS) for _ in "xy"),
    ]
    rows = [["ward", "x", "y", "seen"], *zip(*columns, column(DATES, ODD_DATES), strict=True)]
    end, lines = str(rng.choice(["\n", "\r\n", "\r"])), []
    form = {"delimiter": str(rng.choice(list(",;\t"))), "quoting": int(rng.integers(2))}
    for row in rows:
        csv.writer(text := io.StringIO(), **form).writerow(row)
        lines.append(text.getvalue()[:-2])
    if rng.random() < 0.4:
        lines.insert(rng.integers(3, len(lines) + 1), str(rng.choice(ODD_LINES)))
    content = end.join(["A title", ""][: rng.choice([0, 0, 2])] + lines) + end * rng.integers(3)
    content = content.encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))
    path = Path(rng.choice(["t.csv", "t.csv.gz"]))
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    before = Conventions(
        decimal=rng.choice([None, "point", "comma"]),
        delimiter=";",
        date_orders={"seen": "day_first"} if rng.random() < 0.5 else {},
    )
    return path, Remembered(conventions=before, recode={"y": {"low": "0.125"}})


@pytest.mark.parametrize("seed", range(25))
def test_any_file_reads_in_parts_as_it_does_whole(monkeypatch, seed):
    both(monkeypatch, *random_file(np.random.default_rng(seed)))


@pytest.mark.parametrize(
    ("rows", "changes", "name", "first"),
    [
        ({"x": "1.234"}, {"y": {20: "0,5", 21: "0,25"}}, "x", "1234.0"),
        ({"x": "1.234"}, {"y": {20: "0.5", 21: "0.25"}}, "x", "1.234"),
        ({"seen": "02/01/1970"}, {"seen": {22: "13/01/1970"}}, "seen", "1.0"),
        ({"seen": "02/01/1970"}, {"seen": {22: "01/13/1970"}}, "seen", "31.0"),
        ({"seen": ""}, {"seen": {22: "19700102"}}, "seen", "nan"),
        ({"ward": "average", "x": np.arange(ROWS).astype(str)}, {}, "ward", "average"),
    ],
)
def test_a_late_row_settles_how_the_first_is_read(monkeypatch, rows, changes, name, first):
    assert both(monkeypatch, written(rows, **changes))[name][0] == first


@pytest.mark.parametrize(
    ("rows", "changes", "says"),
    [
        ({}, {"y": {1: "y?"}, "x": {22: "x?"}}, "line 24: 'x?'"),
        ({}, {"x": {1: "true", 22: "2.5"}}, "line 3: 'true'"),
        ({}, {"x": {1: "0,5", 22: "2.5"}}, "mixes decimal marks"),
        ({"x": "1.234"}, {"y": {22: "0,5"}}, "'0,5' (line 24, column 'y') has a decimal comma"),
        ({}, {"seen": {1: "13/01/2024", 20: "01/13/2024", 21: "01/14/2024"}}, "line 3: '13/01"),
        ({}, {"x": {1: "x?", 23: "23"}, "ward": {23: "Total"}}, "line 25 is a row of totals"),
        ({}, {"x": {23: "23"}, "y": {23: "46"}, "ward": {0: "sum", 23: "Sum"}}, "row of totals"),
    ],
)
def test_the_fault_that_is_named_is_that_of_the_whole_file(monkeypatch, rows, changes, says):
    assert says in both(monkeypatch, written(rows, **changes))


def test_a_file_of_other_columns_is_told_what_the_model_reads(monkeypatch):
    says = both(monkeypatch, written({}), layout=model_of(Column(name="dose")))
    assert "no column 'dose', nor any other" in says and "'ward'" in says


def test_a_quote_that_outlasts_the_longest_row_is_named_by_its_line(monkeypatch):
    for name, size in ("LONGEST_ROW", 100), ("_PIECE", 120), ("_FOR_A_COLUMN", 1):
        monkeypatch.setattr(delimited, name, size)
    monkeypatch.setattr(packed, "_BLOCK", 40)
    Path("t.csv").write_text("x,y\n" + "1,2\n" * 200 + '"1,2\n' + "1,2\n" * 200)
    assert "line 202: a quote is not closed" in both(monkeypatch, "t.csv")


def test_the_code_page_is_found_from_a_late_row(monkeypatch):
    path = Path(written({}, ward={1: "Ã©", 22: "süd"}))
    path.write_bytes(path.read_text().encode("cp1252"))  # The first of them is UTF-8 too.
    assert both(monkeypatch, path)["ward"][1::21] == ["ã©", "süd"]


def test_a_lone_column_keeps_its_blank_lines_but_the_last(monkeypatch):
    Path("t.csv").write_text("x\n" + ("1.25\n" * 20 + "\n" * 130) * 2)
    found = both(monkeypatch, "t.csv", layout=model_of(Column(name="x")))
    assert found["x"] == ["1.25"] * 20 + ["nan"] * 130 + ["1.25"] * 20


def test_gaps_in_the_parts_of_a_date_count_over_the_whole_file(monkeypatch):
    layout = LAYOUT.model_copy(update={"dates": {"time": ["year", "month"]}})
    rows = {"year": "1970", "month": "Feb"}
    found = both(monkeypatch, written(rows, month=dict.fromkeys(range(4), "")), layout=layout)
    assert found["time"] == ["nan"] * 4 + ["31.0"] * 20
    path = written(rows, month=dict.fromkeys(range(0, ROWS, 5), "Lent"))
    assert "make no dates" in both(monkeypatch, path, layout=layout)


def test_parquet_in_batches(monkeypatch):
    codes = pa.array([Decimal(1)] * (ROWS - 1) + [Decimal("1.5")], pa.decimal128(9, 2))
    seen = ["02/01/1970"] * (ROWS - 1) + ["01/13/1970"]
    table = pa.table({"ward": codes, "x": range(ROWS), "y": [None] * ROWS, "seen": seen})
    Path("t").mkdir()
    pq.write_table(table[:9], "t/part-0.parquet", row_group_size=5)
    pq.write_table(table[9:], "t/part-1.parquet")
    found = both(monkeypatch, "t")
    assert found["line"][-1] == str(ROWS) and found["seen"][0] == "31.0"
    pq.write_table(table[:0], "t.parquet")
    assert "no rows" in both(monkeypatch, "t.parquet")
