"""The data check sees codes, and takes no real difference between populations for a fault."""

import numpy as np
import pandas as pd
import pytest
import yaml

from marketplace.notes import note
from marketplace.wording.notes import sentence
from tests.unit.check.markets import Market


def patients(seed, rows=400, men=0.7, pains=(0.1, 0.2, 0.3, 0.4), age=55, ill=0.0):
    rng = np.random.default_rng(seed)
    sex, pain = 1 * (rng.random(rows) < men), rng.choice([1, 2, 3, 4], rows, p=pains)
    tone, years = rng.normal(size=rows).round(2), rng.normal(age, 9, rows).round()
    smoker = rng.random(rows) < 0.4
    risk = 2 * sex + pain + 1.2 * tone + 1.5 * smoker + (years - 55) / 12 + rng.logistic(size=rows)
    columns = {"sex": sex, "pain": pain, "tone": tone, "age": years}
    columns |= {"smoker": np.where(smoker, "yes", "no"), "chol": rng.normal(230, 40, rows).round()}
    return pd.DataFrame(columns).assign(label=1 * (risk + ill > 5))


def hospitals(seed=0, **changed):
    frames = {name: patients(10 * seed + n) for n, name in enumerate(["buyer", "a", "b", "c"])}
    return frames | {name: frames[name].assign(**columns) for name, columns in changed.items()}


FAULTS = {
    "one and two": ("sex", lambda c: c + 1, {"recode": {"1": "0", "2": "1"}}),
    "two and one": ("sex", lambda c: 2 - c, {"recode": {"2": "0"}}),
    "flipped": ("sex", lambda c: 1 - c, {"recode": {"0": "1", "1": "0"}}),
    "reversed": ("pain", lambda c: 5 - c, {"recode": {"1": "4", "2": "3", "3": "2", "4": "1"}}),
    "from zero": ("pain", lambda c: c - 1, {"recode": {"0": "1", "1": "2", "2": "3", "3": "4"}}),
    "tens": ("pain", lambda c: c * 10, {"recode": {"10": "1", "20": "2", "30": "3", "40": "4"}}),
    "other words": ("smoker", lambda c: c.str[0], {"recode": {"n": "no", "y": "yes"}}),
    "opposite words": (
        "smoker",
        lambda c: c.map({"yes": "no", "no": "yes"}),
        {"recode": {"no": "yes", "yes": "no"}},
    ),
    "opposite sign": ("tone", lambda c: -c, {"convert": {"times": -1, "plus": 0}}),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", FAULTS)
def test_a_column_in_other_codes_is_named_with_the_rule_that_mends_it(fault, seed):
    column, change, rule = FAULTS[fault]
    frames = hospitals(seed, b={column: lambda rows: change(rows[column])})
    code = "check.codes" if "recode" in rule else "check.sign"
    assert Market(frames).notes() == [note(code, ["b"], [column], **rule)]


def test_two_sellers_with_one_fault_are_both_named_and_a_buyer_alone_is_the_odd_one():
    flipped = {"pain": lambda rows: 5 - rows.pain}
    assert [n.parties for n in Market(hospitals(a=flipped, c=flipped)).notes()] == [["a"], ["c"]]
    assert [n.parties for n in Market(hospitals(buyer=flipped)).notes()] == [["buyer"]]


def test_swapped_labels_are_not_blamed_on_every_column():
    found = Market(hospitals(b={"label": lambda rows: 1 - rows.label})).notes()
    assert found == [note("check.swap", ["b"], classes=["0", "1"])]


def test_labels_in_other_codes_get_their_rule():
    found = Market(hospitals(b={"label": lambda rows: rows.label + 1})).notes()
    assert note("check.codes", ["b"], part="label", recode={"1": "0", "2": "1"}) in found


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "other",
    [
        {"men": 0.3},
        {"men": 0.98},
        {"men": 0.05},
        {"pains": (0.4, 0.3, 0.2, 0.1)},
        {"pains": (0, 0, 0.4, 0.6)},
        {"age": 70},
        {"ill": 3},
    ],
    ids=str,
)
def test_other_people_are_no_fault(other, seed):
    frames = hospitals(seed) | {"b": patients(99 + seed, **other)}
    assert [own.code for own in Market(frames).notes() if own.code != "check.constant"] == []


def test_values_that_no_unit_explains_are_said_to_differ_and_get_no_rule():
    frames = {
        n: own.assign(north=48 + own.tone / 3 + 5 * (n == "b")) for n, own in hospitals().items()
    }
    [found] = Market(frames).notes()
    assert found.code == "check.apart" and sentence(found).endswith("may really differ.")


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"chol": lambda rows: rows.chol / 38.67}, {"convert": {"chol": {"times": 38.67}}}),
        ({"sex": lambda rows: 1 - rows.sex}, {"recode": {"sex": {0: 1, 1: 0}}}),
        (
            {"age": lambda rows: rows.age.mask(rows.index < 50, -999)},
            {"recode": {"age": {-999: None}}},
        ),
        ({"label": lambda rows: 1 - rows.label}, {"recode": {"label": {0: 1, 1: 0}}}),
        ({"chol": 200.0}, {"ignore": ["chol"]}),
    ],
)
def test_a_finding_ends_with_its_rule(change, rule):
    [found] = Market(hospitals(b=change)).notes()
    assert yaml.safe_load(sentence(found).partition("of 'b' needs ")[2]) == {"reading": rule}


@pytest.mark.parametrize(
    ("change", "rule"),
    [(lambda sex: 1 - sex, {"0": "1", "1": "0"}), (lambda sex: sex + 1, {"2": "1", "1": "0"})],
)
def test_a_rule_also_mends_a_code_that_is_too_rare_to_be_listed(change, rule):
    frames = {name: patients(seed, men=0.9) for seed, name in enumerate(["buyer", "a", "c"])}
    rows = patients(7, men=0.985)
    found = Market(frames | {"b": rows.assign(sex=change(rows.sex))}).notes()
    assert (rows.sex == 0).sum() < 10 and found == [
        note("check.codes", ["b"], ["sex"], recode=rule)
    ]
