"""No person's rows change how the others are read, unless the reading is then in doubt."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace.config.reading import ReadOptions
from marketplace.data.decisions import Reading
from marketplace.data.people import people_in, person_column
from marketplace.data.reader import read
from marketplace.errors import InputError

ROWS = 40
DAYS = [f"{1 + n % 12:02}/{1 + n % 7:02}/2024" for n in range(ROWS)]
COLUMNS = {
    "marks": [f"{n + 1}.125" for n in range(ROWS)],
    "commas": [f"{n + 1},125" for n in range(ROWS)],
    "counter": [str(n) for n in range(ROWS)],
    "truths": ["True", "False"] * (ROWS // 2),
    "none": ["none"] * ROWS,
    "empty": [""] * ROWS,
    "names": [f"w{n % 20}" for n in range(ROWS)],
    "sentences": [f"it was {'abcdefg'[n % 7]} day" for n in range(ROWS)],
    "codes": [f"{'V' * (n < 9)}{n % 12}" for n in range(ROWS)],
    "dates": DAYS,
    "settled dates": [*DAYS[2:], "25/01/2024", "26/01/2024"],
    "accents": [f"caf{'éa'[n % 5 > 0]}" for n in range(ROWS)],
}
LAST = "", "7,26", "1.234,5", "0.5", "99999", "V3", "it was so new", "13/01/2024", "01/13/2024", "7"


def written(cells, labels=None, name="x", encodings=("utf-8", "utf-8"), **more):
    labels = labels or ["yes", "no"] * len(cells)
    frame = pd.DataFrame({name: cells, "other": np.arange(len(cells)) % 3, **more})
    *lines, last = (
        frame.assign(label=labels[: len(cells)]).to_csv(sep=";", index=False).splitlines()
    )
    first, second = encodings
    Path("t.csv").write_bytes("\n".join(lines).encode(first) + f"\n{last}\n".encode(second))
    return Path("t.csv")


def others(path, rows=ROWS, doubting=True):
    """How the first rows are read, or None if a guarantee would not rest on that."""
    try:
        data = read(path, ReadOptions())
    except InputError:
        return None
    if doubting and Reading(data, ReadOptions()).doubts():
        return None
    cells = {name: own[:rows].astype(str).tolist() for name, own in data.traits().items()}
    return cells, data.free_text, data.left_out, data.labels.numbers is None


@pytest.mark.parametrize("column", COLUMNS)
def test_no_last_cell_changes_how_the_others_are_read(column):
    found = [
        others(written([*COLUMNS[column], last])) for last in (COLUMNS[column][0], "40", *LAST)
    ]
    read = [own for own in found if own]
    assert all(own == read[0] for own in read)
    assert read or column in ("dates", "marks", "commas", "codes")  # They are in doubt anyway.


@pytest.mark.parametrize(
    ("files", "matter"),
    [
        ([{"cells": [*DAYS, last]} for last in ("13/01/2024", "01/13/2024")], "the dates in"),
        ([{"cells": ["1.125"] * 19 + [last]} for last in ("0.5", "1.234,5")], "the decimal mark"),
        (
            [{"cells": ["1", "2"] * 10, "labels": ["1", "2"] * 9 + ["1", n]} for n in ("2", "two")],
            "the labels",
        ),
        (
            [{"cells": ["süd"] * 20, "encodings": ("utf-8", last)} for last in ("utf-8", "cp1252")],
            "the code page",
        ),
    ],
)
def test_a_file_that_one_row_tips_is_in_doubt(files, matter):
    tipped = [others(written(**file), 19, doubting=False) for file in files]
    assert all(tipped) and tipped[0] != tipped[1]
    doubts = Reading(read(written(**files[1]), ReadOptions()), ReadOptions()).doubts()
    assert any(own.startswith(matter) for own in doubts)


def test_all_rows_of_one_person_together_tip_nothing():
    ids = [f"p{n // 4}" for n in range(ROWS)]
    telling = ["13/01/2024", "14/01/2024", "15/01/2024", "16/01/2024"]
    assert others(written([*DAYS, *telling], patient_id=[*ids, *"qqqq"])) is None
    assert others(written([*DAYS, *telling], patient_id=[*ids, *"qrst"]))


def test_a_file_in_a_code_page_throughout_leaves_no_doubt():
    assert others(written(["Müller straße", "Café crème"] * 20, encodings=("cp1252", "cp1252")))


@pytest.mark.parametrize(
    ("name", "ids", "person"),
    [
        ("id", np.arange(60) // 3, "id"),
        ("patient_id", np.arange(60), "patient_id"),
        ("id", np.arange(60), None),  # It may only count the rows.
    ],
)
def test_who_a_person_is(name, ids, person):
    data = read(written(ids.tolist(), name=name), ReadOptions())
    assert person_column(data, ReadOptions()) == person
    assert len(people_in(data, person).marks) == len(set(ids))
    assert person_column(data, ReadOptions(group="none")) is None
