"""What a buyer's file is found to be: groups, dates, counts and censored times."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits

from marketplace.config.reading import ReadOptions
from marketplace.data.design import structure_of
from marketplace.data.reader import read
from marketplace.errors import InputError
from marketplace.experiments.bench.markets import table
from marketplace.wording.notes import sentence
from tests.helpers import patients
from tests.real_rows import cohort, policies, readings, visits

WHO = np.repeat(np.arange(80), 5)
MIXED = np.random.default_rng(0).permutation(80)[WHO]


def examined(frame, name="t.csv", **options):
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
    data = read(Path(name), ReadOptions(**options))
    found = structure_of(data, ReadOptions(**options))
    assert all(sentence(note) for note in found.notes)
    return data, found


def noted(frame, **options):
    return {note.code: note.columns for note in examined(frame, **options)[1].notes}


def together(groups, truth):
    """The share of the pairs within true groups that the found ones keep together."""
    same = truth[:, None] == truth
    return ((groups[:, None] == groups) & same).sum() / same.sum()


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("patient_id", [f"P{n}" for n in WHO]),
        ("Subject", MIXED % 80),
        ("childid", MIXED * 3),
        ("k", MIXED + 1),
        ("zper", MIXED * 7919 % 100_003 + 100_000.0),
        ("ref", [f"{n * 2654435761 % 2**32:08x}-{n:03d}" for n in MIXED]),
        ("who", [f"{chr(97 + n % 26)}{chr(97 + n // 26)}x" for n in MIXED]),
    ],
)
def test_an_id_that_repeats_is_the_group_whatever_its_name_or_type(name, ids, shuffled):
    frame = visits(0, 80).drop(columns="patient_id").assign(**{name: ids})
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    data, found = examined(frame)
    assert found.design(data).model_dump() == {
        "group": name,
        "time": None,
        "judged_on": "new groups",
    }
    assert name in found.left_out + data.left_out
    assert len(set(zip(found.groups, frame[name], strict=True))) == len(set(found.groups)) == 80


def test_the_length_of_a_route_is_no_id():
    rows = table("openintro/nycflights").query("carrier == 'UA'")[:400]
    _, found = examined(rows[["hour", "dest", "distance"]].assign(label=rows.arr_delay > 15))
    assert (found.group, found.left_out) == (None, [])


def test_people_stay_with_their_households_but_not_with_their_doctors():
    doctors = np.random.default_rng(0).integers(25, size=400)
    _, found = examined(visits(0, 80).assign(household_id=WHO // 2, doctor_id=doctors))
    assert (found.group, len(set(found.groups))) == ("household_id", 40)


def test_the_owner_names_a_group_or_none_and_an_ignored_id_still_serves():
    frame = visits(0, 80).assign(ward=WHO % 8)
    assert len(set(examined(frame, group="Ward")[1].groups)) == 8
    assert examined(frame, group="none")[1].groups is None
    assert examined(frame, ignore=["patient_id"])[1].group == "patient_id"


def test_without_the_id_the_steady_columns_give_the_groups_and_stay_features():
    frame = visits(0, 80).sample(frac=1, random_state=0)
    _, found = examined(frame.drop(columns="patient_id").round({"age": 0}))
    assert together(found.groups, frame.patient_id.to_numpy()) == 1 and len(set(found.groups)) > 70
    assert (found.group, found.left_out, found.notes[0].code) == (None, [], "steady_rows")


def test_the_people_of_a_real_panel_are_found_though_their_columns_change():
    rows = table("plm/Males")[:480].sample(frac=1, random_state=0)
    _, found = examined(rows.drop(columns=["rownames", "nr"]).rename(columns={"wage": "label"}))
    assert together(found.groups, rows.nr.to_numpy()) > 0.6 and len(set(found.groups)) > 25


@pytest.mark.parametrize(
    ("name", "label"), [("AER/PSID7682", "wage"), ("COUNT/rwm5yr", "docvis")], ids=str
)
def test_people_who_age_with_the_years_are_kept_in_their_cohorts(name, label):
    every = table(name).drop(columns="rownames").rename(columns={label: "label"})
    rows = every[:400].sample(frac=1, random_state=0)
    _, found = examined(rows.drop(columns="id"))
    assert together(found.groups, rows.id.to_numpy()) == 1 and len(set(found.groups)) > 20
    assert "year" in {note.code: note.columns for note in found.notes}["cohort_rows"]
    once = every.sample(frac=1, random_state=0).drop_duplicates("id")[:500]
    assert examined(once.drop(columns="id"))[1].groups is None


@pytest.mark.parametrize(
    ("name", "group", "label", "columns"),
    [
        ("wooldridge/school93_98", "schid", "math4", "lunch lenrol lrexpp year"),
        ("HLMdiag/wages", "id", "lnw", "exper uerate"),
        ("survival/pbcseq", "id", "bili", "trt sex albumin ast stage"),
    ],
)
def test_people_whose_rows_stand_in_runs_are_kept_together(name, group, label, columns):
    rows = table(name).dropna(subset=label)[:400]
    _, found = examined(rows[columns.split()].assign(label=rows[label]))
    assert together(found.groups, rows[group].to_numpy()) > 0.95
    assert len(set(found.groups)) > rows[group].nunique() / 3
    assert "adjacent_rows" in {note.code for note in found.notes}


def test_dated_rows_run_by_person_where_the_dates_start_again_and_never_by_day():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=400).cumsum(), "h")
    levels = rng.normal(size=80)[WHO] + rng.normal(0, 0.5, 400)
    frame = pd.DataFrame(
        {"pulse": rng.normal(size=400), "hour": np.arange(400) % 5, "label": levels}
    )
    by_person = np.sort(rng.permutation(days).reshape(80, 5)).ravel()
    assert together(examined(frame.assign(date=by_person))[1].groups, WHO) > 0.95
    assert examined(frame.assign(date=days))[1].groups is None


@pytest.mark.parametrize(
    "keys", ["label", "education age", "region gender married age", "label age", "age family"]
)
def test_independent_rows_stay_so_however_they_were_sorted(keys):
    rows = table("AER/HealthInsurance").sample(600, random_state=0).drop(columns="rownames")
    frame = rows.rename(columns={"insurance": "label"}).sort_values(keys.split())
    assert examined(frame)[1].groups is None


def test_an_uneven_effect_of_age_in_a_large_survey_makes_no_cohorts():
    rng = np.random.default_rng(0)
    age, year = rng.integers(18, 80, 8000), rng.integers(2015, 2020, 8000)
    label = rng.normal(size=80)[age] + rng.normal(size=8000)
    frame = pd.DataFrame({"age": age, "year": year, "pulse": rng.normal(size=8000), "label": label})
    assert "cohort_rows" not in noted(frame)


@pytest.mark.parametrize("form", ["table", "array", "images"])
def test_whole_copies_stay_together(form):
    x, each = np.random.default_rng(0).normal(size=(40, 12)), np.arange(130) % 40
    if form == "table":
        pd.DataFrame(x[each]).add_prefix("c").assign(label=each % 2).to_csv(
            path := "t.csv", index=False
        )
    elif form == "array":
        np.savez(path := "t.npz", x=x[each], y=each % 2)
    else:
        Path(path := "photos", "a").mkdir(parents=True)
        for number, row in enumerate(each):
            Image.fromarray((x[row].reshape(3, 4) * 40 + 128).astype("u1")).save(
                f"photos/a/{number:03d}.png"
            )
    groups = structure_of(read(Path(path), ReadOptions()), ReadOptions()).groups
    assert together(groups, each) == 1 and len(set(groups)) == 40


def categories(seed):
    """Many categories that matter, whole ages, round amounts, and bands of other columns."""
    rng = np.random.default_rng(seed)
    job, age = rng.integers(25, size=300), rng.integers(18, 80, 300)
    columns = {"job": [f"job {chr(97 + n)}" for n in job], "sector": job // 5, "years_old": age}
    columns |= {"decade": age // 10, "loan": rng.integers(10, 90, 300) * 500}
    label = rng.normal(size=25)[job] + np.sin(age / 9) + rng.normal(size=300)
    return pd.DataFrame(columns | {"label": label.round(2)})


@pytest.mark.parametrize(
    "make",
    [
        *(lambda seed=seed: categories(seed) for seed in range(3)),
        lambda: patients(0, 400),
        lambda: visits(0, 400, each=1),
        lambda: load_diabetes(as_frame=True, scaled=False).frame.rename(
            columns={"target": "label"}
        ),
        lambda: load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"}),
        lambda: (
            load_digits(as_frame=True)
            .frame.sample(400, random_state=3)
            .rename(columns={"target": "label"})
        ),
        lambda: table("AER/CPS1988").sample(400, random_state=0).rename(columns={"wage": "label"}),
        lambda: table("AER/SmokeBan")[:1000].iloc[:, 1:].rename(columns={"smoker": "label"}),
    ],
)
def test_independent_rows_are_left_alone(make):
    _, found = examined(make())
    assert (found.groups, found.period, found.left_out) == (None, None, [])


SPELLINGS = {
    "iso": lambda date: {"date": date},
    "day first": lambda date: {"date": date.dt.strftime("%d.%m.%Y")},
    "with a clock": lambda date: {"date": date.dt.strftime("%m/%d/%Y 12:00 AM")},
    "with a zone": lambda date: {"date": date.dt.strftime("%Y-%m-%dT00:00:00+08:00")},
    "compact": lambda date: {"date": date.dt.strftime("%Y%m%d").astype(int)},
    "serial": lambda date: {"VisitDate": (date - pd.Timestamp("1899-12-30")).dt.days},
    "seconds": lambda date: {"timestamp": (date - pd.Timestamp(0)).dt.total_seconds()},
    "parts": lambda date: {"Year": date.dt.year, "month": date.dt.month_name(), "day": date.dt.day},
}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_in_any_spelling_give_the_same_period_and_calendar(spelling, name):
    frame = readings(0, 200)
    columns = SPELLINGS[spelling](date := frame.pop("date"))
    data, found = examined(frame.assign(**columns), name)
    assert found.design(data).judged_on == "later dates" and found.left_out == list(columns)
    assert list(found.calendar) == ["weekday (time)", "season sine (time)", "season cosine (time)"]
    assert data.column("weekday (time)").tolist() == date.dt.day_name().str.lower().tolist()
    assert data.column("season cosine (time)") == pytest.approx(
        np.cos((date.dt.month - 1) * np.pi / 6), abs=1e-5
    )
    later = date >= pd.Timestamp(found.period.start, unit="D")
    assert (
        found.split(data, found.period).later.tolist() == later.tolist()
        and 0.45 < later.mean() < 0.55
    )
    assert found.period.start % 16 == found.period.end % 16 == 0


def test_no_column_carries_a_trend_or_a_date_that_was_still_to_come():
    frame = readings(0, 200, last=200)
    day, rng = frame.date, np.random.default_rng(0)
    frame = frame.assign(
        date=day + pd.to_timedelta(rng.integers(24, size=200), "h"),
        quarter=day.dt.quarter,
        born=day - pd.to_timedelta(rng.integers(9_000, 30_000, 200), "D"),
        discharged=day + pd.to_timedelta(rng.integers(1, 9, 200), "D"),
    )
    data, found = examined(frame)
    assert set(found.left_out) == {"date", "quarter", "born", "discharged"}
    assert set(found.calendar) == {
        "weekday (time)",
        "hour sine (time)",
        "hour cosine (time)",
        "age (born)",
    }
    assert data.column("age (born)") == pytest.approx((day - frame.born).dt.days / 365.25, abs=0.01)
    _, same_period = examined(frame, time="none")
    assert same_period.period is None and "days (date)" in same_period.calendar


def test_plain_numbers_put_rows_in_order_if_they_are_named():
    frame = visits(0, 80).assign(wave=np.arange(400) % 5 + 2001)
    assert examined(frame)[1].period is None
    data, found = examined(frame, time="wave")
    assert found.design(data).judged_on == "new groups on later dates" and not found.calendar
    assert set(frame.wave[found.split(data, found.period).later]) in (
        {2003, 2004, 2005},
        {2004, 2005},
    )


def test_a_follow_up_time_and_labels_that_could_be_counts_or_times_are_named():
    rows = table("survival/rotterdam")[["age", "nodes", "rtime", "dtime", "death"]][::5]
    assert noted(rows.drop(columns="rtime"), label="death") == {"follow_up": ["dtime"]}
    assert noted(rows, label="dtime", event="death") == {"later_outcome": ["rtime"]}
    assert noted(cohort(0, 200)) == {"could_be_times": ["died"]}
    assert noted(policies(0, 200)) == {"could_be_counts": []}
    assert noted(policies(0, 200), exposure="years") == noted(cohort(0, 200), event="died") == {}
    assert noted(patients(0).assign(label=np.arange(200) % 5)) == {}


@pytest.mark.parametrize(
    ("frame", "options", "says"),
    [
        (cohort(0, 50), {"event": "dead"}, "no column 'dead' for data.event; did you mean 'died'"),
        (
            cohort(0, 50).eval("died = died + 1"),
            {"event": "died"},
            "'2' in column 'died'; write 1 where",
        ),
        (cohort(0, 50).eval("label = -label"), {"event": "died"}, "line 2.*not below 0"),
        (cohort(0, 50), {"event": "label"}, "another role"),
        (patients(0).assign(died=1), {"event": "died"}, "must hold numbers"),
        (
            policies(0, 50).eval("years = 0"),
            {"exposure": "years"},
            "count above 0 needs an exposure",
        ),
        (policies(0, 50), {"weight": "power"}, "each weight must be a number of 0 or more"),
        (patients(0), {"group": "wards"}, "no column 'wards' for data.group"),
        (patients(0), {"group": "ward"}, "under 4 values"),
        (patients(0), {"time": "when"}, "no column 'when' for data.time"),
        (patients(0), {"time": "ward"}, "must hold numbers, or dates"),
        (patients(0), {"time": ["age", "dose"]}, "make no dates"),
        (readings(0, 15), {"time": "date"}, "too few rows of different times"),
        (
            readings(0, 50).astype(str).replace({"date": {r"-0[12]-\d\d": "-00-00"}}, regex=True),
            {},
            "not a date",
        ),
    ],
)
def test_a_mistake_names_its_cause(frame, options, says):
    with pytest.raises(InputError, match=says):
        examined(frame, **options)


@pytest.mark.parametrize("words", [("0", "1"), ("No", "YES"), ("false", "True"), ("0.0", "1.0")])
def test_events_are_read_however_they_are_spelled_and_a_gap_leaves_its_row_out(words):
    frame = cohort(0, 50)
    spelled = np.where(np.arange(50) == 7, "", np.array(words)[frame.died])
    data, _ = examined(frame.assign(died=spelled), event="died")
    assert data.labels.events.tolist() == frame.died.drop(7).tolist() and "died" not in data.columns
    assert [note.code for note in data.notes] == ["rows_without_outcome"]
