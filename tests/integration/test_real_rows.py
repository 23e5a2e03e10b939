"""Whole studies of repeated people, dated rows, survival, counts and weights."""

import random
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, r2_score
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from buyer_client import Buyer
from marketplace import api
from marketplace.party.policy import Policy
from marketplace.privacy import mechanisms
from tests.helpers import QUICK, codes, noted, patients, set_policy, tables
from tests.real_rows import cohort, policies, readings, visits

pytestmark = pytest.mark.usefixtures("rough_verdicts")
EVEN = {"mixture": {"a": 1, "b": 1}, "budget": 600}
BRIEF = "training.rounds=15", "model.args.trees=20", "model.args.depth=3"


def market(make, rows=300, folder="m", **changed):
    frames = {name: make(seed, rows) for seed, name in enumerate(("a", "b", "buyer"))}
    return tables(folder, **frames | changed)


@pytest.mark.parametrize("dropped", [[], ["patient_id"]], ids=["with the id", "without it"])
def test_the_score_holds_for_new_patients(dropped, cli):
    def rows(seed, people):
        return visits(seed, people).drop(columns=dropped)

    result = api.run(*market(rows, 60), *QUICK, metric="r2", budget=400, out="s")
    new = visits(9, 1000)
    true = r2_score(new.label, api.load_model("s").predict(new.drop(columns="patient_id")))
    assert result.predicted.low < true < result.predicted.high < 0.6
    assert (result.design.judged_on, result.baseline.rows, result.baseline.groups) == (
        "new groups",
        300,
        60,
    )
    assert "on 150 of your rows, in 30 groups, that" in Path("s/report.html").read_text()


def test_no_id_or_date_decides_which_rows_the_buyer_releases():
    rows, offered = visits(0, 40).assign(date=readings(0, 200).date), []
    for frame in (
        rows,
        rows.assign(patient_id=rows.patient_id[::-1].values, date=rows.date[::-1].values),
    ):
        frame[:-2].to_csv("buyer.csv", index=False)
        with closing(Buyer("buyer", Path("buyer.csv"), Policy(), Path("state"))) as buyer:
            offered.append(buyer.offered.tolist())
    assert offered[0] == offered[1] and len(offered[0]) == 99


def test_independent_rows_pay_nothing_for_being_called_groups():
    place, widths = (
        market(lambda seed, rows: visits(seed, rows, each=1).assign(ward=np.arange(rows) // 4)),
        [],
    )
    for group in "none", "ward":
        result = api.train(
            *place,
            *BRIEF,
            f"data.group={group}",
            "data.ignore=[ward]",
            **EVEN,
            metric="r2",
            out=group,
        )
        widths.append(result.baseline.own.high - result.baseline.own.low)
    assert widths[1] == pytest.approx(widths[0], rel=0.2)


@pytest.mark.parametrize(
    "asked",
    [QUICK, ("privacy.epsilon=8", "trials=4", "training.rounds=6")],
    ids=["exact", "private"],
)
def test_a_sellers_rows_of_the_judged_days_reach_the_delivered_model_and_no_score(
    asked, monkeypatch
):
    results, answers = [], []
    for shift in 0, 2:
        monkeypatch.setattr(mechanisms, "_SYSTEM", random.Random(0))
        sold = readings(0, 400)
        late = sold.date >= "2023-02-01"
        sold.loc[late, "label"] = np.roll(sold.label[late], shift)  # Its summaries stay the same.
        place = tables(f"m{shift}", a=sold, buyer=readings(2, 120))
        results.append(
            api.run(*place, *asked, f"runtime.state=state{shift}", budget=400, out=f"s{shift}")
        )
        answers.append(api.load_model(f"s{shift}").predict(readings(3, 50, 700, 900)))
    first, second = results
    assert first.design.model_dump() == {"group": None, "time": "date", "judged_on": "later dates"}
    assert first.achieved.score == pytest.approx(second.achieved.score, rel=1e-3)
    assert first.baseline.own.score == pytest.approx(second.baseline.own.score, rel=1e-3)
    assert first.baseline.rows < 70 and np.abs(answers[0] - answers[1]).mean() > 0.01


def test_a_model_reads_the_weekday_whichever_way_a_seller_writes_its_dates():
    sold = readings(0, 300)
    parts = sold.assign(year=sold.date.dt.year, month=sold.date.dt.month, day=sold.date.dt.day)
    place = market(readings, a=parts.drop(columns="date"), b=readings(1, 300).drop(columns="date"))
    result = api.train(*place, *BRIEF, "own_rows=false", mixture={"a": 1}, budget=300, out="s")
    assert [note.parties for note in noted(result, "undated")] == [["b"]]
    Path("new.csv").write_text("wind,date\n0,2040-01-06\n0,2040-01-07\n")
    assert api.predict("s", "new.csv") == pytest.approx([0, 2], abs=0.4)
    Path("new.csv").write_text("wind\n0\n")
    with pytest.raises(api.InputError, match="no column 'date'"):
        api.predict("s", "new.csv")


def test_under_a_trend_the_model_starts_from_the_last_level_and_goes_no_further():
    def rising(seed, rows, *days):
        own = readings(seed, rows, *days)
        return own.assign(label=own.label + (own.date - pd.Timestamp("2022-01-01")).dt.days / 250)

    result = api.train(
        *market(lambda seed, rows: rising(seed, rows, 0, 500)), *BRIEF, **EVEN, out="s"
    )
    model, soon = api.load_model("s"), rising(9, 500, 500, 700)
    assert ((model.predict(soon) - soon.label) ** 2).mean() < result.baseline.own.high
    assert model.predict(soon.assign(date=soon.date + pd.Timedelta(weeks=500))) == pytest.approx(
        model.predict(soon)
    )


def test_a_seller_with_only_the_judged_days_is_left_out_and_one_with_later_days_is_not():
    place = market(readings, a=readings(0, 300, 500, 690), b=readings(1, 300, 800, 900))
    result = api.quote(*place, *QUICK, budget=200, out="s")
    assert list(result.sellers) == ["b"] and "data.time=none" in result.excluded["a"]


def concordance(rows, risks):
    return concordance_index_censored(rows.died > 0, rows.label, risks)[0]


def test_a_survival_study_matches_cox_and_gives_calibrated_chances(cli):
    result = api.run(*market(cohort), *BRIEF, "data.event=died", trials=4, budget=600, out="s")
    (new := cohort(9, 1000)).drop(columns=["died", "label"]).to_csv("new.csv", index=False)
    assert cli("predict", "s", "new.csv", "--output", "out.csv")[0] == 0
    found, pooled = pd.read_csv("out.csv"), pd.concat(cohort(seed, 300) for seed in range(3))
    cox = CoxPHSurvivalAnalysis().fit(
        pooled[["stage", "marker"]], Surv.from_dataframe("died", "label", pooled)
    )
    true = concordance(new, found.risk)
    assert true > concordance(new, cox.predict(new[["stage", "marker"]])) - 0.01
    assert result.metric == "c_index" and result.predicted.low < true < result.predicted.high
    for name in found.columns[1:]:
        chances = np.exp(
            -float(name.removeprefix("survival_")) / 1000 * np.exp(new.stage + new.marker / 2)
        )
        assert (found[name] - chances).abs().mean() < 0.06
    assert api.load_model("s").predict_survival(new).to_numpy() == pytest.approx(found.iloc[:, 1:])
    assert {point.risk for point in result.calibration} == {"all", "low", "middle", "high"}
    assert "by Kaplan and Meier" in Path("s/report.html").read_text()


@pytest.mark.parametrize(
    "asked",
    [
        *(f"model=mlp strategy={name}" for name in ("fedavg", "fedprox", "scaffold", "fednova")),
        "model=trees model.args.trees=25",
    ],
)
def test_each_strategy_and_the_trees_learn_survival(asked):
    brief = "data.event=died", "own_rows=false", "training.rounds=15"
    api.train(*market(cohort), *brief, *asked.split(), **EVEN, out="s")
    new = cohort(9, 600)
    assert (
        concordance(new, api.load_model("s").predict(new))
        > concordance(new, new.stage + new.marker / 2) - 0.025
    )


def test_counts_scale_with_the_exposure_and_match_a_poisson_regression():
    result = api.train(*market(policies), *BRIEF, "data.exposure=years", **EVEN, out="s")
    model, new, pooled = (
        api.load_model("s"),
        policies(9, 3000),
        pd.concat(policies(n, 300) for n in range(3)),
    )
    known = PoissonRegressor(alpha=0).fit(
        pooled[["power"]], pooled.label / pooled.years, pooled.years
    )
    deviance = mean_poisson_deviance(new.label, found := model.predict(new))
    assert deviance < 1.02 * mean_poisson_deviance(
        new.label, new.years * known.predict(new[["power"]])
    )
    assert result.metric == "poisson_deviance" and result.achieved.score == pytest.approx(
        deviance, rel=0.25
    )
    assert model.predict(new.assign(years=3 * new.years)) == pytest.approx(3 * found)
    assert (
        model.predict(new.assign(power=-1e6)).min() > 0 == model.predict(new.assign(years=0)).max()
    )
    with pytest.raises(api.InputError, match="needs its exposure"):
        model.predict(new.assign(years=np.nan))


def test_counts_without_an_exposure_need_only_the_task():
    place, brief = market(policies), ("model=linear", "own_rows=false", "training.rounds=15")
    assert "could_be_counts" in codes(api.value(*place, out="v"))
    assert "could_be_counts" not in codes(
        api.train(*place, *brief, "data.task=counts", **EVEN, out="s")
    )
    new = pd.concat([policies(0, 300), policies(1, 300)])
    assert api.load_model("s").predict(new).mean() == pytest.approx(new.label.mean(), rel=0.05)


@pytest.mark.parametrize(
    "asked", ["model=linear own_rows=false", "model=trees own_rows=false", "model=linear"]
)
def test_weights_count_in_training_and_in_the_score(asked):
    def rows(seed, count):
        """Half of the labels are 1, and have nine tenths of the weight."""
        rng = np.random.default_rng(seed)
        heavy = rng.random(count) < 0.5
        return pd.DataFrame(
            {
                "x": rng.normal(size=count),
                "w": 1 + 8 * heavy,
                "label": heavy + rng.normal(0, 0.01, count),
            }
        )

    result = api.train(*market(rows), *asked.split(), "data.weight=w", **EVEN, out="s")
    assert api.load_model("s").predict(rows(9, 200)[["x"]]).mean() == pytest.approx(0.9, abs=0.04)
    assert result.achieved.score == pytest.approx(0.09, abs=0.03)


@pytest.mark.parametrize(
    ("make", "asked", "says"),
    [
        (cohort, "data.task=survival", "survival needs data.event"),
        (cohort, "data.event=died data.task=regression", "does not go with"),
        (cohort, "data.event=died metric=r2", "choose from c_index"),
        (cohort, "data.event=died data.exposure=stage", "give only one"),
        (cohort, "data.event=died release=dp", "not cover survival"),
        (readings, "data.task=counts", "below 0, so they are no counts"),
        (patients, "data.task=counts", "counts needs numbers"),
    ],
)
def test_a_mistake_names_its_cause(make, asked, says, cli):
    status, _, errors = cli("run", *market(make, 100), *asked.split())
    assert status == 2 and says in " ".join(errors.split())


def test_a_party_that_does_not_name_its_events_is_told_where_to():
    place = market(cohort, 100)
    set_policy(Path("m"), "buyer", "reading: {event: died}")
    with pytest.raises(api.InputError, match="'a' does not; set 'event' under 'reading'"):
        api.value(*place, out="s")


def test_a_quote_says_that_its_far_offers_extrapolate_and_widens_them():
    result = api.quote(
        *market(lambda seed, rows: visits(seed, rows, each=1), 600),
        *QUICK,
        metric="r2",
        budget=100,
        out="s",
    )
    far = result.offers()[-1]
    assert "offers_extrapolate" in codes(result) and far.budget == 1000
    assert far.gain.high - far.gain.score > 0.2 > result.gain.high - result.gain.score
