"""Small files that stand for vast tables. Each is read in a process with little memory and time."""

import gzip
import json
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from marketplace import api
from tests.helpers import shell, tables

ROWS, MILLION = b"a,b,label\n" + b"1.5,2,x\n2.5,3,y\n" * 30, 10**6
MOST_MB = 700
# The caps end a run that goes wrong. Libraries reserve far more memory than they use.
READER = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (200, 200))
from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.errors import InputError
for name in sys.argv[1:]:
    try:
        said = f"{read(pathlib.Path(name), ReadOptions()).rows} rows"
    except InputError as error:
        said = str(error)
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print(json.dumps([said, int(peak.split()[1]) >> 10]))
"""


def workbook(name, *cells, elsewhere=False):
    book = openpyxl.Workbook()
    for line in ROWS.decode().split():
        book.active.append(line.split(","))
    sheet = book.create_sheet("other") if elsewhere else book.active
    for cell in cells:
        sheet[cell] = "stray"
    book.active.merged_cells.add("B61:B1048576")
    book.save(name)
    return name


def packed(name, *parts):
    with gzip.open(name, "wb", compresslevel=1) as file:
        file.writelines(parts)
    return name


def zipped(name, content):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("rows.csv", content)
    return name


def parquet(name, column):
    table = pa.table({"a": column, "label": np.zeros(len(column), "int8")})
    pq.write_table(table, name, store_schema=False, dictionary_pagesize_limit=1 << 30)
    return name


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak of memory from /proc")
def test_each_is_read_or_refused_in_little_memory():
    blank, essay = b"\n" * 100 * MILLION, b"1," + b"z" * 1000 + b",x\n"
    repeated = pa.DictionaryArray.from_arrays(np.zeros(MILLION, "int32"), ["x" * MILLION])
    expected = {
        workbook("corner.xlsx", "XFD1048576"): "60 rows",
        workbook("sheet.xlsx", "A1", "XFD1048576", elsewhere=True): "60 rows",
        workbook("edges.xlsx", "XFD1", "A1048576", "F7"): "60 rows",
        packed("tail.csv.gz", ROWS, blank): "60 rows",
        zipped("tail.zip", ROWS + blank): "60 rows",
        packed("commas.csv.gz", ROWS, b",,\n" * 9 * MILLION): "60 rows",
        packed("blank.csv.gz", blank): "no rows",
        packed("gap.csv.gz", ROWS, blank, b"1,2,x\n"): "limit of 10,000,000 lines",
        packed("gaps.csv.gz", ROWS, b"\r\n" * 9 * MILLION, b"1,2,x\n"): "blank lines",
        packed("spaces.csv.gz", ROWS, b" \n" * 9 * MILLION, b"1,2,x\n"): "as many cells",
        packed("short.csv.gz", b"a,label\n", b"1,x\n" * 33 * MILLION): "limit of 10,000,000",
        packed("line.csv.gz", ROWS, b"a" * 100 * MILLION): "a row of over 16 MiB",
        packed("essay.csv.gz", ROWS[:10], b"1,k,x\n" * MILLION, essay): "1,000 characters",
        parquet("rows.parquet", np.zeros(20 * MILLION, "int8")): "limit of 10,000,000 rows",
        parquet("text.parquet", repeated): "unpacks to over 4 GiB",
    }
    lines = shell(sys.executable, "-c", READER, *expected).stdout.splitlines()
    for (name, says), (said, peak) in zip(expected.items(), map(json.loads, lines), strict=True):
        assert says in said and peak < MOST_MB, name


@pytest.mark.parametrize(("shared", "says"), [(True, "it has 5,000"), (False, "name 1,800")])
def test_too_many_classes_are_refused_before_any_release(shared, says):
    def rows(party, classes):
        names = np.repeat([f"{'' if shared else party}c{n}" for n in range(classes)], 4)
        return pd.DataFrame({"x": np.arange(len(names)) / 7, "label": names})

    market = tables("m", **{n: rows(n, 5000 if shared else 600) for n in ("a", "b", "buyer")})
    with pytest.raises(api.InputError, match=f"{says} classes, and the limit is 1,000"):
        api.run(*market, "data.group=none")
