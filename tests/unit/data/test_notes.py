"""The readers' notes, which go to the platform."""

from pathlib import Path

import pytest

from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.notes import note
from marketplace.wording.notes import sentence

X = {"columns": ["x"]}


def table(x=None, label=None):
    """Each column's cells are parted by bars."""
    cells = [own and own.split("|") for own in (x, label)]
    rows = len(cells[0] or cells[1])
    pairs = zip(cells[0] or ["0,5"] * rows, cells[1] or ["yes"] * rows, strict=True)
    return "x;other;label\n" + "".join(f"{cell};0,25;{answer}\n" for cell, answer in pairs)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Smith's ward\n" + table("1|2"), note("title_above_header", line=2)),
        (table("0117|0118"), note("leading_zeros", **X)),
        (table("1,234|2,500"), note("decimal_of_other_columns", **X, mark="comma")),
        (table(label="ill|ill."), note("labels_with_full_stop")),
        (table(label="NA|EU|AS|AF"), note("label_na_is_class")),
    ],
    ids=lambda value: getattr(value, "code", ""),
)
def test_a_guess_gets_a_note_that_holds_no_cell(text, expected):
    Path("t.csv").write_text(text)
    data = read(Path("t.csv"), ReadOptions())
    assert expected in data.notes
    assert all(f"'{name}'" in sentence(expected) for name in expected.columns)


def test_a_setting_that_names_no_column_gets_the_nearest():
    Path("t.csv").write_text(table("1|2"))
    near, far = read(Path("t.csv"), ReadOptions(ignore=["othre"], keep=["zzz"])).notes
    assert near == note("no_such_column", columns=["othre"], setting="ignore", nearest=["other"])
    assert "'other'" in sentence(near) and "'zzz'" in sentence(far)
