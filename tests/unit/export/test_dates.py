"""The graph's calendar against pandas, on seeded moments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marketplace.data.calendar import days_of_parts
from marketplace.export import dates
from marketplace.export.check import session
from marketplace.export.graph import Graph, side_by_side

EDGES = ["1900-02-28 23:59:59", "1900-03-01", "1969-12-31 23:59:59", "2000-02-29", "2100-03-01"]
NOON = ["2024-02-29 12:00:00", "2024-12-31 00:30:00"]


def moments(seed):
    seconds = np.random.default_rng(seed).integers(-9e9, 9e9, 1500).astype("datetime64[s]")
    return pd.Series([*seconds, *map(np.datetime64, EDGES + NOON)], dtype="datetime64[us]")


def since_1970(times):
    return (times - pd.Timestamp(0)) / pd.Timedelta(days=1)


def reader(order=None, local=True, then=lambda days: days):
    graph = Graph()
    found = then(dates.days(graph.input("cells", object, [1]), "when", order, local))
    graph.output("found", found, ["columns"])
    runner = session(graph.model({}).SerializeToString())
    return lambda cells: runner.run(None, {"cells": np.array(cells, object)[:, None]})[0].squeeze()


@pytest.mark.parametrize(
    ("order", "forms"),
    [
        (None, {"%Y-%m-%d": "D", "%Y/%-m/%-d": "D", "%Y%m%d": "D", " %Y-%m-%dT%H:%M ": "min"}),
        (None, {"%Y-%m-%d %H:%M:%S+02:00": "s", "%d %B %Y": "D", "%d%b%Y:%H:%M:%S": "s"}),
        ("day_first", {"%d.%m.%Y": "D", "%-d/%-m/%Y %-H:%M": "min", "%b %-d, %Y": "D"}),
        ("month_first", {"%m/%d/%Y %I:%M:%S %p": "s", "%-m-%-d-%Y, %-I%p": "h"}),
    ],
)
def test_each_way_of_writing_a_date(order, forms):
    read, times = reader(order), moments(len(forms))
    for form, unit in forms.items():
        found = read(times.dt.strftime(form))
        assert_allclose(found, since_1970(times.dt.floor(unit)), rtol=0, atol=1e-9, err_msg=form)


def test_zones_fractions_and_counts():
    cells = ["2024-03-31T01:30:00.25+05:45", "2024-01-01 23:00-0330", "2024-06-01 12:00:00Z"]
    utc = pd.to_datetime(pd.Series([*cells, "2024-05"]), format="ISO8601", utc=True)
    read = reader(local=False)
    assert_allclose(read([*cells, "2024-05"]), since_1970(utc.dt.tz_localize(None)), 0, 1e-9)
    assert read(["45292", "1704067200", "1704067200000", "20240101.0"]).tolist() == [19_723] * 4


def test_the_calendar_is_that_of_pandas():
    def columns(days):
        waves = [f"{cycle} {wave}" for cycle in ("season", "hour") for wave in ("sine", "cosine")]
        place, names = dates.cycle("weekday", days)
        weekday = place.look_up(np.array([week.index(name) for name in names], float))
        return side_by_side([weekday, *(dates.measure(own, "", {"": days}) for own in waves)])

    week = [*pd.date_range("2024-01-01", periods=7).day_name().str.lower(), ""]
    times = moments(0)
    *found, missing = reader(then=columns)([*times.astype(str), ""])
    angles = (times.dt.month - 1) * np.pi / 6, times.dt.hour * np.pi / 12
    waves = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
    assert_allclose(found, np.column_stack([times.dt.day_of_week, *waves]), atol=1e-6)
    assert missing[0] == 7 and np.isnan(missing[1:]).all()


def test_parts_make_the_dates_that_pandas_makes():
    rng, graph = np.random.default_rng(0), Graph()
    spans = (1890, 2110), (0, 14), (0, 33), (0, 24)
    parts = {str(n): rng.integers(*span, (4000, 1)).astype(float) for n, span in enumerate(spans)}
    parts["0"][:40], parts["2"][40:80], parts["0"][80:120] = np.nan, np.nan, 24
    graph.output("days", dates.of_parts([graph.input(name, float, [1]) for name in parts]), [1])
    [found] = session(graph.model({}).SerializeToString()).run(None, parts)
    assert_array_equal(found[:, 0], days_of_parts([own[:, 0] for own in parts.values()]))


def test_a_cell_that_is_no_date_fails_the_run_and_names_its_column():
    read = reader()
    for cell in "2023-02-29", "2024-13-01", "01/02/2024", "2024-01-01 25:00", "today", "17":
        with pytest.raises(Exception, match="column 'when' has a cell that is no date"):
            read(["2024-01-01", cell])
