"""Files as people save them."""

import contextlib
import csv
import gzip
import io
import json
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from marketplace.check.summary import describe
from marketplace.config.reading import ReadOptions
from marketplace.data import forms, images
from marketplace.data.reader import read
from marketplace.errors import InputError
from marketplace.notes import note
from tests.helpers import shell

NAMES = ["Größe", "weight kg", "ward", "label"]


def table(rng, rows=30):
    size = rng.normal(0, 3000, rows).round(2) + 0.01
    weight = rng.integers(1, 200, rows) / 4
    weight[rng.integers(1, rows, 3)] = np.nan
    return (
        size,
        weight,
        rng.choice(["süd", "north wing", "a,b", 'the "x"'], rows),
        rng.choice(["cat", "dog"], rows),
    )


def saved(rng, columns, folder):
    """The table in one of many ordinary forms, drawn at random."""

    def maybe():
        return rng.random() < 0.4

    def text(value):
        value = value.upper() if maybe() else value
        return f" {value}  " if maybe() else value

    suffix = rng.choice([".csv", ".csv.gz", ".CSV", ".tsv", ".xlsx", ".parquet"])
    path, order = folder / f"table{suffix}", rng.permutation(4)
    if suffix == ".parquet":
        frame = pd.DataFrame({text(NAMES[n]): columns[n] for n in order})
        frame.set_axis(rng.permutation(len(frame))).to_parquet(path)
        return path
    delimiter = "\t" if suffix == ".tsv" else rng.choice(list(",;|"))
    comma, grouped, missing = maybe(), maybe(), rng.choice(["", "NA", "n/a", "NULL"])

    def cell(value):
        if isinstance(value, str):
            return text(value)
        if np.isnan(value) or suffix == ".xlsx":
            return missing if np.isnan(value) else value
        written = f"{value:,.2f}" if grouped else f"{value:.2f}"
        return written.translate(str.maketrans(",.", ".,")) if comma else written

    lines = [[cell(columns[n][row]) for n in order] for row in range(len(columns[0]))]
    for _ in range(rng.integers(3)):
        lines.insert(rng.integers(len(lines) + 1), [""] * rng.choice([0, 4]))
    title = [["Ward report, spring"], []][: rng.integers(3)]
    lines = [*title, [text(NAMES[n]) for n in order], *lines]
    if suffix == ".xlsx":
        pd.DataFrame([[*line, "", "", "", ""][:4] for line in lines]).to_excel(
            path, header=False, index=False, startcol=rng.integers(2)
        )
        return path
    quoting, end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n", "\r"])
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, quoting=int(quoting), lineterminator=end).writerows(
        lines
    )
    encoding = rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"])
    raw = content.getvalue().encode(encoding)
    path.write_bytes(gzip.compress(raw) if suffix == ".csv.gz" else raw)
    return path


@pytest.mark.parametrize("seed", range(80))
def test_one_table_saved_in_many_ways_reads_the_same(tmp_path, seed):
    rng = np.random.default_rng(seed)
    size, weight, ward, label = columns = table(rng)
    data = read(saved(rng, columns, tmp_path), ReadOptions())
    assert len(data.columns) == 3
    assert data.column("größe") == pytest.approx(size, abs=1e-9)
    assert data.column("Weight KG") == pytest.approx(weight, nan_ok=True)
    assert data.texts("ward").tolist() == ward.tolist()
    assert [data.labels.names[code].lower() for code in data.labels.codes] == label.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_a_mangled_file_gives_a_result_or_a_clear_error(tmp_path, seed):
    rng = np.random.default_rng(seed)
    path = saved(rng, table(rng, 12), tmp_path)
    for _ in range(5):
        path.write_bytes(mangled(rng, path.read_bytes()))
        try:
            data = read(path, ReadOptions())
        except InputError as error:
            assert path.name in str(error)
        else:
            assert json.dumps(describe(data), allow_nan=False)


def mangled(rng, content):
    """A workbook is mostly damaged within, since its checksums would catch all else."""
    if zipfile.is_zipfile(io.BytesIO(content)) and rng.random() < 0.9:
        packed = io.BytesIO()
        with (
            contextlib.suppress(zipfile.BadZipFile, zlib.error),
            zipfile.ZipFile(io.BytesIO(content)) as old,
            zipfile.ZipFile(packed, "w") as new,
        ):
            for name in old.namelist():
                hit = rng.random() < (0.6 if "sheet1" in name else 0.05)
                new.writestr(name, mangled(rng, old.read(name)) if hit else old.read(name))
        return packed.getvalue()
    at, pieces = rng.integers(len(content) + 1), b'" , ; \n \r \0 \xff \x81 # 9 e999 -'.split(b" ")
    piece = pieces[rng.integers(len(pieces))] if rng.random() < 0.8 else rng.bytes(3)
    return content[:at] + piece + content[at + rng.choice([0, 0, 1, 1, 3, 40, 10**6]) :]


def csv_data(text, **options):
    Path("t.csv").write_text(text)
    return read(Path("t.csv"), ReadOptions(**options))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a;label\n1,234;x\n2,500;y\n", "line 2.*data.decimal"),
        ("a;b;label\n1,5;2.5;x\n", "mixes decimal marks"),
        ("a,label\n1,x\n2,y\n3O,x\n", "line 4: '3O'.*'a'"),
        ("a,label\n1,x\n2,y\ninf,x\n", "line 4: 'inf'"),
        ("a,label\n1,x\n1e99,y\n", "line 3.*vast"),
        ("a,A,label\n1,2,x\n", "two columns named 'a'"),
        ("a,b,label\n1,2,x\n1,2,3,y\n3,4,x\n", "line 3: 4 cells"),
        ("a,b,label\n1,2,x\n3,4,y\n5,6\n", "line 4: 2 cells"),
        ("k,a,label\nu,1,x\nv,2,y\nTotal,3,\n", "line 4 is a row of totals"),
        ("1,2,0\n3,4,1\n", "add a header row"),
        ("a,label\n", "no rows"),
        ("", "empty"),
        ("label\nx\ny\n", "no feature columns"),
    ],
)
def test_a_file_that_is_broken_or_ambiguous_is_refused_with_its_cause(text, says):
    with pytest.raises(InputError, match=f"t.csv.*{says}"):
        csv_data(text)


@pytest.mark.parametrize(("mark", "value"), [("comma", 1.234), ("point", 1234)])
def test_a_setting_settles_the_decimal_mark(mark, value):
    assert csv_data("a;label\n1,234;x\n2,500;y\n", decimal=mark).column("a")[0] == value


@pytest.mark.parametrize("cell", ["-1200.5", "1200.5-", "(1,200.50)", "-$1 200.5", "\u22121'200.5"])
def test_ways_to_write_a_number(cell):
    assert csv_data(f"a;label\n{cell};x\n0.25;y\n").column("a")[0] == -1200.5


@pytest.mark.parametrize("zero", ["\uff10", "\u0660", "\u0966"])
def test_digits_of_any_script_are_read_by_their_value(zero):
    other = str.maketrans({str(n): chr(ord(zero) + n) for n in range(10)})
    rows = "12.5,1970-01-11,x\n".translate(other) + "0.25,1970-02-01,y\n"
    data = csv_data(f"a,day,label\n{rows}", dates=["day"])
    assert list(data.column("a")) == [12.5, 0.25] and list(data.column("day")) == [10, 31]


def test_ids_are_left_out_and_that_is_said():
    rows = "".join(f"{n},{n * 7 % 31},{n + 100},person {n},{n % 4},{n % 2}\n" for n in range(30))
    text = ",PatientID,counter,who,acid,label\n" + rows
    data = csv_data(text)
    assert list(data.columns) == ["acid"]
    ids = ["Unnamed: 0", "PatientID", "counter", "who"]
    assert data.notes == [note("id_left_out", columns=[name]) for name in ids]
    assert list(csv_data(text, keep=["Counter"]).columns) == ["counter", "acid"]


def test_a_shuffled_counter_is_an_id_and_sparse_numbers_are_pointed_out():
    data = csv_data("no,mrn,label\n" + "".join(f"{n * 7 % 41},{n**4},x\n" for n in range(40)))
    assert list(data.columns) == ["mrn"] and data.notes[1] == note("possible_id", columns=["mrn"])


def test_labels_keep_their_spelling_and_unlabelled_rows_are_set_aside():
    data = csv_data("a,Label\n1,None\n2,none \n3,None\n4,\n5,NA\n")
    assert describe(data)["labels"] == {"None": 3}
    expected = ["label_spellings_merged", "label_na_is_missing", "unlabelled_rows_left_out"]
    assert [own.code for own in data.notes] == expected
    assert describe(csv_data("a,label\n1,1.0\n2,1\n3,-2\n"))["labels"] == {"-2": 1, "1": 2}


def test_a_file_beyond_the_limit_is_refused_unread():
    with Path("huge.csv").open("wb") as file:
        file.truncate(forms.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="4 GiB"):
        read(Path("huge.csv"), ReadOptions())


def picture(path, image):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def test_images_of_mixed_sizes_and_modes(cli):
    grey = Image.new("L", (20, 30), 100)
    picture("im/cat/1.png", grey)
    picture("im/cat/images/2.PNG", grey.convert("RGBA").resize((9, 9)))  # as in ImageNet
    picture("im/Dog/3.bmp", grey.convert("P"))
    picture("im/Dog/4.png", Image.fromarray(np.full((30, 20), 100 * 257, dtype=np.uint16)))
    picture("im/Dog/5.tiff", grey.convert("CMYK"))
    for junk in ("im/.DS_Store", "im/cat/._1.png", "im/Dog/Thumbs.db", "im/cat/boxes.txt"):
        Path(junk).write_text("junk")
    found = json.loads(cli("inspect", "im")[1])
    assert (found["rows"], found["shape"], found["labels"]) == (
        5,
        [3, 30, 20],
        {"cat": 2, "Dog": 3},
    )
    assert found["mean"] == pytest.approx(100)
    Path("im/cat/6.jpg").write_text("not an image")
    status, _, errors = cli("inspect", "im")
    assert status == 2 and "6.jpg" in errors


def test_images_with_a_table_of_targets():
    for number in (1377, 1378, 9):
        picture(f"bones/scans/{number}.png", Image.new("L", (8, 8), number % 256))
    Path("bones/ages.csv").write_text(
        "id;boneage;male\n1378;12,5;True\n9;180;False\n1377;94;True\n"
    )
    data = read(Path("bones"), ReadOptions(label="BoneAge"))
    assert data.labels.kind == "numbers"
    assert dict(zip(data.files, data.labels.numbers, strict=True)) == {
        "scans/1378.png": 12.5, "scans/9.png": 180, "scans/1377.png": 94
    }  # fmt: skip
    Path("bones/scans/9.png").unlink()
    with pytest.raises(InputError, match="line 3: '9'"):
        read(Path("bones"), ReadOptions(label="boneage"))


def test_only_the_images_in_use_are_opened(monkeypatch):
    from marketplace import api

    rng, opened, open_image = np.random.default_rng(0), set(), images.open_image
    for folder, count in (("sellers/a", 600), ("buyer", 60)):
        for n in range(count):
            pixels = rng.integers(0, 100, (6, 6, 3), dtype=np.uint8) + np.uint8(150 * (n % 2))
            picture(f"m/{folder}/{'ab'[n % 2]}/{n}.png", Image.fromarray(pixels))
    monkeypatch.setattr(images, "open_image", lambda path: opened.add(path) or open_image(path))
    result = api.run("market=folder", "market.path=m", "trials=2", pilot=40, budget=50)
    assert result.achieved.score > 0.9
    assert sum("sellers" in path.parts for path in opened) <= 64 + 2 * 40 + 50


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["inspect", "t.csv"]])
def test_light_commands_start_without_torch(arguments):
    Path("t.csv").write_text("a,b,label\n1,2,x\n3,6,y\n")
    done = shell(sys.executable, "-X", "importtime", "-m", "marketplace.cli", *arguments)
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "marketplace.errors" in modules and not {"torch", "flwr"} & modules
    if arguments[0] == "inspect":
        found = json.loads(done.stdout)
        assert [found[k] for k in ("rows", "shape", "labels", "mean")] == [
            2,
            [2],
            {"x": 1, "y": 1},
            3,
        ]


def test_a_workbook_with_only_a_header():
    pd.DataFrame(columns=NAMES).to_excel("t.xlsx", index=False)
    with pytest.raises(InputError, match="no rows under a header"):
        read(Path("t.xlsx"), ReadOptions())
