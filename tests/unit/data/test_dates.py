import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace import api
from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.errors import InputError
from tests.helpers import tables

OPTIONS = ReadOptions(dates=["Day"])


def some_days(seed, rows=40):
    numbers = np.random.default_rng(seed).integers(-9000, 30_000, rows)
    return numbers, [dt.datetime(1970, 1, 1) + dt.timedelta(days=int(n)) for n in numbers]


def days_in(*cells):
    pd.DataFrame({"day": cells, "label": "x"}).to_csv("d.csv", index=False)
    return read(Path("d.csv"), OPTIONS).column("day")


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%SZ"),
        *("%d %b %Y", "%d-%b-%Y", "%B %d, %Y"),
        *("%d.%m.%Y", "%d/%m/%Y %H:%M", "%m/%d/%Y", "{0.month}/{0.day}/{0.year}"),
    ],
)
def test_written_dates_are_days_since_1970(form):
    numbers, dates = some_days(0)
    found = days_in(*(date.strftime(form).format(date) for date in dates), "", "n/a")
    assert found == pytest.approx([*numbers, np.nan, np.nan], nan_ok=True)


@pytest.mark.parametrize("name", ["d.xlsx", "d.parquet"])
def test_typed_dates_are_days_since_1970(name):
    numbers, dates = some_days(1)
    frame = pd.DataFrame({"day": [*dates, None], "label": "x"})
    (frame.to_excel if name == "d.xlsx" else frame.to_parquet)(name, index=False)
    found = read(Path(name), OPTIONS).column("day")
    assert found == pytest.approx([*numbers, np.nan], nan_ok=True)


def test_times_and_zones_count():
    assert days_in("1970-01-02 06:00", "1970-01-02T06:00+06:00").tolist() == [1.25, 1.0]


@pytest.mark.parametrize(
    ("cells", "says"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: '01/02/2024'.*day or its month first"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], "line 4: '01/31/2024'.*not a date"),
        (["2024-01-31", "2024-02-30"], "line 3.*not a date"),
        (["2024-01-31", "today"], "line 3.*not a date"),
        (["31/01/24"], "line 2.*2024-01-31"),
        (["1 May 2024", "31 Foo 2024"], "line 3.*not a date"),
        (["45322"], "line 2.*not a date"),
    ],
)
def test_doubtful_dates_are_refused_by_line(cells, says):
    with pytest.raises(InputError, match=says):
        days_in(*cells)


def test_a_model_learns_from_dates_and_predicts_with_them():
    frames = {}
    for seed, name in enumerate(("a", "buyer")):
        numbers, dates = some_days(seed, 200)
        late = np.where(numbers > 10_000, "late", "early")
        frames[name] = pd.DataFrame({"day": dates, "noise": numbers % 7, "label": late})
    market = tables("m", **frames)
    asked = "data.dates=[day]", "data.time=none"
    result = api.train(*market, *asked, mixture={"a": 1}, budget=200, out="s")
    assert result.achieved.score > 0.9 and not result.warnings
    Path("new.csv").write_text("noise,day\n1,1950-01-01\n1,2050-01-01\n")
    assert api.predict("s", "new.csv") == ["early", "late"]
    with pytest.raises(InputError, match=r"data\.dates"):
        api.train(*market, mixture={"a": 1}, budget=200, out="s")
