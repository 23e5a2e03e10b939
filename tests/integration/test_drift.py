"""Rows to predict that are unlike those that the model knew."""

import numpy as np
import pandas as pd
import pytest

from marketplace import api
from marketplace.experiments.bench import drift
from tests.helpers import tables

pytestmark = pytest.mark.usefixtures("rough_verdicts")


def people(seed, rows=200, year=2020):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "Age": rng.uniform(18, 85, rows).round(),
            "height": rng.normal(170, 9, rows).round(1),
            "income": rng.lognormal(8, 2, rows).round(2),
            "stay": rng.gamma(4, 2, rows).round(1),
            "smokes": 1 * (rng.random(rows) < 0.15),
            "sex": rng.choice(["f", "m"], rows, p=[0.85, 0.15]),
            "ward": rng.choice(["east", "west", "north"], rows),
            "rarely": np.where(rng.random(rows) < 0.02, rng.normal(size=rows), np.nan),
            "seen": pd.Timestamp(year, 1, 1) + pd.to_timedelta(rng.integers(700, size=rows), "D"),
        }
    )
    return frame.assign(label=frame.Age / 10 + frame.smokes + rng.normal(size=rows))


def train(*settings):
    market = tables("market", a=people(0), buyer=people(1))
    api.train(*market, "mixture={a:1}", "training.rounds=2", "model=linear", "out=study", *settings)
    return api.load_model("study")


FAULTS = [
    ("Age", 10, lambda own: own * 12, "lies far outside"),
    ("height", 10, lambda own: own / 100, "lies far outside"),
    ("height", 100, lambda own: own + 25, "lies far outside|is unusually high"),
    ("income", 100, lambda own: own * 1e4, "lies far outside"),
    ("stay", 100, lambda own: own / 7, "is unusually near zero"),
    ("stay", 10, lambda own: own * np.nan, "is empty in 100%"),
    ("smokes", 100, lambda own: 1 - own, "has 1 more often than 0"),
    ("smokes", 100, lambda own: own + 2, "lies far outside"),
    ("sex", 100, lambda own: own.map({"f": "m", "m": "f"}), "has 'm' more often than 'f'"),
    ("ward", 100, lambda own: own.replace("east", "E"), "has values that the model never saw.*'e'"),
    ("ward", 100, lambda own: own.where(own.index < 5), "is empty in 95%"),
]


def test_the_column_that_changed_is_named_and_no_other(cli, caplog):
    model = train()
    for seed, rows in enumerate([1, 1, 10, 10, 10, 100, 3000], 2):
        model.predict(people(seed, rows, year=2030))
    model.predict(people(2, 1).assign(Age=600, ward="south"))
    model.predict(people(2, 1000).query("sex == 'm'"))
    assert not caplog.messages
    for name, rows, change, says in FAULTS:
        frame = people(20, rows)
        caplog.clear()
        for _ in range(2):
            model.predict(frame.assign(**{name: change(frame[name])}))
        [message] = pd.Series(caplog.messages).str.extract(f"column '{name}' ({says})")[0]
        assert isinstance(message, str), caplog.messages

    people(21, 10).eval("Age = Age * 12").rename(columns={"Age": "months"}).to_csv("new.csv")
    arguments = "predict", "study", "new.csv", "data.rename={months:Age}"
    status, printed, errors = cli(*arguments)
    assert status == 0 and len(printed.split()) == 10 and errors.count("\n") == 1
    assert "new.csv: column 'months'" in errors and "against 18 to 85" in errors
    assert cli(*arguments, "data.convert={Age:{times:0.0833}}")[2] == ""


def test_a_model_without_a_blend_goes_by_its_schema(caplog):
    model = train("own_rows=false")
    model.predict(people(2, 1000))
    assert model.delivered.blend is None or model.delivered.blend.scaling is None
    assert not caplog.messages
    model.predict(people(3, 10).eval("Age = Age * 12").assign(ward="south"))
    assert [message.split("'")[1] for message in caplog.messages] == ["Age", "ward"]


def test_an_array_is_watched_too(caplog):
    model, x = train("data.ignore=[sex,ward,seen]"), people(2).iloc[:, [0, 1, 2, 3, 4, 7]]
    model.predict(x.to_numpy() * [1, 0.01, 1, 1, 1, 1])
    assert [message.split("'")[1] for message in caplog.messages] == ["height"]


def test_the_benchmark_counts_false_alarms_and_detections():
    found = drift.trials(train().delivered, people(2, 150), dated=False, seed=0)
    table = {row["fault"]: row for row in drift.shares(found)}
    assert table["none: fresh rows"]["100 rows"] == "0.0% of 10"
    assert table["times 12"]["100 rows"].startswith("100.0%")
    assert table["times 12"]["1 row"].startswith("0.0%")
