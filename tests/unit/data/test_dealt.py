"""market=table."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace import api
from marketplace.config.reading import ReadOptions
from marketplace.data.folder import holdings
from marketplace.data.reader import read
from tests.helpers import QUICK, codes, patients

SITES = np.repeat(["North", "south", "a/b", "tiny", ""], [80, 60, 50, 4, 6])
TABLE = "market=table", "market.by=site", "market.buyer=north"


@pytest.fixture
def frame():
    return patients(0).assign(site=SITES)


@pytest.mark.parametrize("name", ["all.csv", "all.csv.gz", "all.parquet", "all.xlsx"])
def test_each_party_gets_exactly_the_rows_of_its_source(cli, frame, name):
    write = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(Path(name).suffix)
    (write or frame.to_csv)(name, index=False)
    assert cli("simulate", *TABLE, f"market.path={name}", "out=m")[0] == 0
    parties = {holding.name: read(holding.data, ReadOptions()) for holding in holdings(Path("m"))}
    assert list(parties) == ["a/b", "south", "buyer"]
    for site, data in zip(["a/b", "south", "North"], parties.values(), strict=True):
        assert list(data.columns) == ["age", "dose", "ward"]
        np.testing.assert_allclose(data.column("age"), frame.age[site == SITES])


def test_decimal_commas_and_numbered_sources_survive(cli, frame):
    frame = frame.assign(site=np.arange(200) % 2 + 1, dose=np.arange(200) / 8 + 1.001)
    frame.to_csv("all.csv", sep=";", decimal=",", index=False)
    assert cli("simulate", "market.path=all.csv", "market.by=site", "market.buyer=2")[0] == 0
    dose = read(Path("market/sellers/1.csv"), ReadOptions()).column("dose")
    np.testing.assert_allclose(dose, frame.dose[::2])


def test_a_study_runs_and_resumes_on_a_sample_of_the_table(frame):
    frame.to_csv("all.csv", index=False)
    settings = *TABLE, *QUICK, "market.path=all.csv", "market.rows=55", "market.buyer_rows=40"
    result = api.run(*settings, out="o")
    assert {name: s.stock for name, s in result.sellers.items()} == {"a/b": 50, "south": 55}
    assert result.achieved.rows == 20 and "path_unread" not in codes(result)
    assert api.run(*settings, out="o") == result
    with pytest.raises(api.InputError, match=r"market\.buyer'"):
        api.run(*settings, "market.buyer=south", out="o")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("market.by=sites", "did you mean 'site'"),
        ("market.by=null", "market.by must name a column"),
        ("market.by=label", "names the label"),
        ("market.buyer=west", "choose from 'a/b', 'North'"),
        ("market.buyer_rows=81", "the 80 rows of 'North'"),
        ("market.path=absent.csv", "does not exist"),
        ("market.path=.", "needs one table"),
        ("market.path=null", "needs market.path=FILE"),
        ("market.path=cut.csv.gz", "not a readable gzip file"),
        ("market.path=alone.csv", "there is no seller"),
        ("market.path=ids.csv", "has 400 values"),
        ("market.path=vast.csv", "vast.csv, line 102"),
        ("data.label=outcome", "data.label must name a column"),
    ],
)
def test_mistakes_name_their_cause(cli, frame, mistake, message):
    frame.to_csv("all.csv", index=False)
    frame[:80].to_csv("alone.csv", index=False)
    pd.concat([frame, frame]).assign(site=range(400)).to_csv("ids.csv", index=False)
    frame.assign(dose=frame.dose.mask(frame.index == 100, 1e40)).to_csv("vast.csv", index=False)
    Path("cut.csv.gz").write_bytes(gzip.compress(Path("all.csv").read_bytes())[:200])
    given = dict(setting.split("=") for setting in (*TABLE, "market.path=all.csv", mistake))
    status, _, errors = cli("run", *map("=".join, given.items()))
    assert status == 2 and message in errors
