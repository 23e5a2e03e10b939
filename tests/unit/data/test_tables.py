"""What the table readers guess, what they refuse to guess, and the settings that settle it."""

import gzip
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from marketplace.config.compose import configure
from marketplace.config.reading import ReadOptions
from marketplace.data import forms
from marketplace.data.folder import holdings, read_prices
from marketplace.data.reader import read
from marketplace.errors import InputError
from marketplace.files import read_yaml
from marketplace.notes import note
from marketplace.schema import Column, Schema, Text
from marketplace.wording import harmless


def from_text(content, written_in="utf-8", layout=None, **options):
    Path("t.csv").write_bytes(content.encode(written_in))
    return read(Path("t.csv"), ReadOptions(**options), layout)


def from_cells(cells, **options):
    """A table whose column `x` has these cells."""
    rows = pd.DataFrame({"x": cells, "other": 0.5, "label": "yes"})
    return from_text(rows.to_csv(index=False), **options)


def from_sheet(rows, merge=None, **options):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if merge:
        book.active.merge_cells(merge)
    book.save("t.xlsx")
    return read(Path("t.xlsx"), ReadOptions(**options))


def codes(notes):
    return [own.code for own in notes]


def model_of(*columns):
    width = sum(column.width for column in columns)
    return Schema(kind="table", shape=(width,), task="classification", columns=list(columns))


@pytest.mark.parametrize("word", ["niño", "Größe", "ação", "°C", "crème brûlée", "Þórður", "5€"])
@pytest.mark.parametrize("repeats", [1, 60])
def test_western_windows_text_is_read_as_written(word, repeats):
    data = from_text("a,label\n" + "1.5,x\n" * 200 + f"2.5,{word}\n" * repeats, "cp1252")
    assert set(data.labels.names) == {"x", word}
    assert data.notes == [note("not_utf8", encoding="cp1252")]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1251", "хорошее качество"), ("cp932", "東京都の品質"), ("gb18030", "北京上海质量很好")],
)
def test_other_scripts_are_recognised(encoding, word):
    data = from_text("a,label\n" + f"1,{word}\n" * 30, encoding)
    assert data.labels.names == [word] and data.notes == [note("not_utf8", encoding=encoding)]


def test_a_file_that_ends_within_a_character_is_refused():
    Path("t.csv").write_bytes("a,label\n1,süd\n2,sü".encode()[:-1])
    with pytest.raises(InputError, match=r"data\.encoding"):
        read(Path("t.csv"), ReadOptions())


def test_a_stated_encoding_applies_to_files_that_are_not_in_unicode():
    text = "a,label\n1,Łódź\n2,Łódź\n"
    for written_in in ("cp1250", "utf-8", "utf-16"):
        data = from_text(text, written_in, encoding="cp1250")
        assert data.labels.names == ["Łódź"]
        assert data.notes == [note("not_utf8", encoding=written_in)] * (written_in != "utf-8")
    for wrong in ("klingon", "base64", "ascii"):
        with pytest.raises(InputError, match=r"data\.encoding"):
            from_text(text, "cp1250", encoding=wrong)


def test_a_gzipped_seller_keeps_its_name_and_is_bounded(monkeypatch):
    Path("m/sellers").mkdir(parents=True)
    for name in ("sellers/st.mary.CSV.gz", "buyer.tsv.gz"):
        Path("m", name).write_bytes(gzip.compress(b"a,label\n" + b"1,x\n" * 500))
    seller, _ = holdings(Path("m"))
    assert seller.name == "st.mary" and read(seller.data, ReadOptions()).rows == 500
    monkeypatch.setattr(forms, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over"):
        read(seller.data, ReadOptions())


def test_a_key_that_appears_twice_in_yaml_is_refused():
    Path("p.yaml").write_text("a: 1\nb: 2\n'a': 3\n")
    with pytest.raises(InputError, match="line 3: 'a' appears twice"):
        read_prices(Path("p.yaml"))
    Path("p.yaml").write_text("base: &base {a: 1}\nown: {<<: *base, a: 2}\n")
    assert read_yaml(Path("p.yaml"))["own"] == {"a": 2}
    Path("p.yaml").write_text("reading: {label: a, label: b}\n")
    with pytest.raises(InputError, match="'label' appears twice"):
        read_yaml(Path("p.yaml"))


@pytest.mark.parametrize(
    ("text", "columns", "lines"),
    [
        ("a,item\n1,label\n2,box\n", ["a", "item"], [2, 3]),
        ("shop,item\nx,label\ny,box\n", ["shop", "item"], [2, 3]),
        ("Report, May\nBy,Ann\n\na,b,label\n1,2,x\n3,4,y\n", ["a", "b"], [5, 6]),
        ("Report, May\na,label\n1,x\n2,y\n", ["a"], [3, 4]),
        ("Report, May\na,b,c\n1,2,3\n4,5,6\n", ["a", "b", "c"], [3, 4]),
        ("land,2019,2020\nx,1,2\ny,3,4\n", ["land", "2019", "2020"], [2, 3]),
        ("a,b,label,\n1,2,x\n# remark\n3,4,y,,\n   \n5,6,x,\n", ["a", "b"], [2, 4, 6]),
        ('a, b, label\n1, "u, v", x\n2, "w\n\nz", y\n3, "", x', ["a", "b"], [2, 5, 6]),
        ("grade,a,label\npoor,1,x\ngood,5,y\naverage,2,x\n", ["grade", "a"], [2, 3, 4]),
        ("kind,a,label\ntotal,1,x\npart,5,y\ntotal,2,x\n", ["kind", "a"], [2, 3, 4]),
    ],
)
def test_the_header_and_the_rows_are_found(text, columns, lines):
    data = from_text(text)
    assert (list(data.columns), data.positions.tolist()) == (columns, lines)
    assert ("title_above_header" in codes(data.notes)) == text.startswith("Report")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("red,0.3,x\nblue,0.1,y\ngreen,0.5,y\n", "add a header"),
        ("red,x\nblue,y\nred,y\nblue,x\n", "add a header"),
        ('a,label\n1,x\n2,"y\n3,x\n4,y\n', "line 3: a quote"),
        ('a,label\n1,"x\n2,y\n3,"x\n4,y\n', "line 2: a quote"),
        ("k,a,label\nu,1,x\nv,4,y\nAverage,2.5,x\n", "line 4 is a row of totals"),
        ("a,label\n1,0.5\n2,inf\n3,1.5\n", "line 3: 'inf'"),
        ("a,label\n" + "7.125,x\n" * 5 + '"7,26",y\n', "'7,26'.*data.decimal"),
        ("a;label\n" + "7,125;x\n" * 50 + "7.26;y\n", r"'7\.26'.*data.decimal"),
        (",".join(f"c{n}" for n in range(20_001)) + "\n" + "1," * 20_000 + "1\n", "20,000 columns"),
    ],
    ids=range(9),
)
def test_what_cannot_be_guessed_safely_is_refused(text, says):
    with pytest.raises(InputError, match=says):
        from_text(text)


@pytest.mark.parametrize("seed", range(12))
def test_long_files_agree_with_pandas_whatever_comes_late(seed):
    rng, (sep, decimal) = np.random.default_rng(seed), [",.", ";,", "\t."][seed % 3]
    rows = pd.DataFrame(rng.normal(0, 300, (150, 3)).round(seed % 5), columns=list("abc"))
    rows = rows.mask(rng.random(rows.shape) < 0.1).assign(n=rng.poisson(5, 150), label="x")
    content = rows.to_csv(index=False, sep=sep, decimal=decimal, na_rep="NA", float_format="%.12g")
    late = [f"1{decimal}5", " 2 ", "$3", "4"][seed % 4]
    data = from_text(content + sep.join(["1", "1", "1", late, "x", *[""] * (seed == 7)]) + "\n\n")
    found = data.numbers(np.arange(151), list("abcn"))
    np.testing.assert_equal(found[:-1], rows[list("abcn")].to_numpy())
    assert found[-1].tolist() == [1, 1, 1, [1.5, 2, 3, 4][seed % 4]]


def test_a_very_long_line_is_read():
    essay = "so it goes, " * 300_000 + "on"
    assert from_cells([essay, "short"], text=["x"]).column("x")[0] == essay
    assert from_cells(["short"] * 200 + [essay], text=["x"]).column("x")[200] == essay


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_codes_for_missing_match_by_value(suffix):
    rows = pd.DataFrame(
        {"a": [-9.0, 2.5, 3.5], "b": ["1", "Unknown", "-9.00"], "label": [1, 0, -9]}
    )
    rows["c"] = ["-9.0", "unknown", "red"]
    write = {".csv": rows.to_csv, ".xlsx": rows.to_excel, ".parquet": rows.to_parquet}[suffix]
    write(f"t{suffix}", index=False)
    options = configure(["data.missing=[-9,unknown]"]).data.reading()
    data = read(Path(f"t{suffix}"), options)
    np.testing.assert_equal([data.column("a"), data.column("b")], [[np.nan, 2.5], [1, np.nan]])
    assert data.texts("c").tolist() == ["", ""] and data.labels.names == ["0", "1"]


def test_na_can_be_a_category_or_a_class():
    assert from_cells(["ZA", "NA"]).texts("x").tolist() == ["za", ""]
    assert from_cells(["ZA", "NA", ""], missing=[]).texts("x").tolist() == ["za", "na", ""]
    assert from_text("a,label\n1,NA\n2,SA\n", missing=[]).rows == 2
    assert from_text("a,label\n1,NA\n2,SA\n3,EU\n4,AS\n").rows == 4


def test_codes_are_text_and_keep_their_zeros():
    cells = ["250.01", "428", "V57", "414", "E909", "038", "38", "V45"]
    data = from_cells(cells)
    assert data.texts("x").tolist() == [cell.lower() for cell in cells]
    assert data.notes == [note("numbers_and_codes", columns=["x"])]


def test_true_and_false_are_one_and_zero():
    data = from_cells(["TRUE", "false", "", "1"])
    np.testing.assert_equal(data.column("x"), [1, 0, np.nan, 1])
    assert from_cells(["true", "false", "maybe"]).columns["x"] is False


def test_a_stored_model_finds_its_categories_as_it_spelled_them():
    flag, code = Column(name="a", categories=["false", "true"]), Column(name="b", categories=["7"])
    layout = model_of(flag, code)
    data = from_text("a,b\nTrue,007\n0,7\n", layout=layout)
    assert data.features(np.arange(2), layout).tolist() == [[0, 1, 1], [1, 0, 1]]


@pytest.mark.parametrize("decimal", [None, "point", "comma"])
def test_stored_numbers_ignore_the_decimal_mark(decimal):
    written = "0.5" if decimal == "point" else "0,5"
    rows = [["a", "b", "label"], [1.234, 1.234, 0.125], [2, written, 2.125], ["n/a", -1e-7, 3]]
    data = from_sheet(rows, decimal=decimal)
    np.testing.assert_equal(data.numbers(np.arange(3), ["a", "b"]).T[0], [1.234, 2, np.nan])
    assert data.column("b").tolist() == [1.234, 0.5, -1e-7] and data.labels.numbers[0] == 0.125
    pd.DataFrame({"a": [Decimal("1.234")], "label": "x"}).to_parquet("t.parquet")
    assert read(Path("t.parquet"), ReadOptions(decimal=decimal)).column("a")[0] == 1.234


def test_merged_cells_and_formulas():
    rows = [["site", "twice", "label"], ["p", 2, "x"], [None, "=B2*2", "y"], [None, 6, "x"]]
    with pytest.raises(InputError, match=r"'twice' has a formula .* line 3"):
        from_sheet(rows)
    assert from_sheet(rows, "A2:A3", ignore=["twice"]).texts("site").tolist() == ["p", "p", ""]


def test_lists_and_categories_in_parquet():
    rows = pd.DataFrame({"tags": [[1], [2]], "ward": pd.Categorical(["10", "20"]), "label": "x"})
    rows.to_parquet("t.parquet")
    with pytest.raises(InputError, match="'tags' holds lists"):
        read(Path("t.parquet"), ReadOptions())
    data = read(Path("t.parquet"), ReadOptions(ignore=["tags"]))
    assert list(data.columns) == ["ward"] and codes(data.notes) == ["stored_as_categories"]


@pytest.mark.parametrize(
    ("pattern", "is_text"),
    [
        ("The {0} was fine, I think", True),
        ("यह {0} बहुत अच्छा है", True),
        ("这个{0}质量很好我很喜欢", True),
        ("สินค้า{0}นี้ดีมากและส่งเร็ว", True),
        ("Ann Marie {0}son", False),
        ("https://example.org/a/b/{0}", False),
        ("AB {1} CD {1} EF", False),
        ("{1} de enero de 2021", False),
        ("I do not agree with this", False),
    ],
)
def test_sentences_are_free_text(pattern, is_text):
    words = [a + b for a in "ABCDEFGHIJ" for b in "abcde"]
    cells = [pattern.format(word, 1000 + n) for n, word in enumerate(words)] + [""]
    data = from_cells(cells)
    assert data.free_text == ["x"] * is_text
    assert from_cells(cells, text=["X"]).column("x").tolist() == cells
    assert from_cells(cells, categorical=["x"]).free_text == []


def test_rows_to_predict_are_all_kept():
    layout = model_of(Column(name="a"), Column(name="b"))
    data = from_text("a,b\n1,2\n,\n\n3,4\n\n", layout=layout)
    np.testing.assert_equal(data.column("a"), [1, np.nan, 3])
    layout = model_of(Column(name="note", text=Text(width=8)))
    data = from_text("note\nyes, sure\n\n007\nno, never\n\n", layout=layout)
    assert data.column("note").tolist() == ["yes, sure", "", "007", "no, never"]


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        ("\x1b[2J\x9b", r"\u001b[2J\u009b"),
        ("a\nb", r"a\nb"),
        ("=A1", "'=A1"),
        ("-1", "-1"),
        ("-", "-"),
    ],
)
def test_labels_are_shown_harmlessly(label, shown):
    assert harmless(label) == shown


def test_a_table_of_ids_alone_names_the_cure():
    with pytest.raises(InputError, match=r"leaves out 'id'.*data\.keep"):
        from_text("id,label\n1,yes\n2,no\n")


def test_a_label_that_was_named_and_is_not_there_gets_a_note():
    data = from_text("x,y\n0.5,yes\n1.5,no\n", label="z")
    assert data.notes == [note("no_label_column", columns=["z"])]
    assert from_text("x,y\n0.5,yes\n1.5,no\n").notes == []
