"""The data check names the party and the column of each fault, and is silent on clean markets."""

import json
from unittest.mock import ANY

import numpy as np
import pytest
from pydantic import ValidationError
from pytest import approx

from marketplace.check.columns import Comparison
from marketplace.check.own import own_check
from marketplace.check.sketch import sketch
from marketplace.check.strays import Strays
from marketplace.federation.profile import Moments, Profile, Question, Sketch
from marketplace.notes import note
from tests.unit.check.clean import TABLES, deal
from tests.unit.check.markets import Market, clinics, readings, table

_BY_LABEL = ["iris", "wine", "breast_cancer", "digits", "diabetes", "counts", "zero-inflated"]


@pytest.mark.parametrize(
    ("name", "how"), [*((n, "random") for n in TABLES), *((n, "sorted") for n in _BY_LABEL)]
)
def test_a_clean_market_gets_no_note(name, how):
    rng = np.random.default_rng(0)
    assert Market(deal(TABLES[name](rng), how, rng)).notes() == []


def test_a_count_that_is_never_zero_at_one_party_may_be_so_at_another():
    rng, frames = np.random.default_rng(0), clinics()
    for name, frame in frames.items():
        frame["visits"] = (1 + rng.poisson(1, len(frame))) * (
            rng.random(len(frame)) > (name == "b") / 2
        )
    assert Market(frames).notes() == []


def every(step, column, value):
    return lambda frame: frame[column].mask(frame.index % step == 0, value)


def swapped(frame):
    return frame.label.map({"yes": "no", "no": "yes"})


def leaking(frame):
    return frame.tilt / 20 + (frame.label == "yes") / 5


def heats(low, high):
    """The quartiles of the changed column, against those of an unchanged one."""
    return {"quartiles": approx([low, high], abs=4), "other_quartiles": approx([10, 20], abs=3)}


def units(times, plus=0, **values):
    return "check.units", lambda rows: values | {"convert": {"times": times, "plus": approx(plus)}}


def code(value):
    return "check.code", lambda rows: {"value": value, "rows": approx(rows / 3, rel=0.25)}


# The column, its new cells, the finding's code, and its values by the number of rows described.
FAULTS = {
    "larger": ("age", lambda frame: frame.age * 1000, *units(0.001, factor=approx(1000, rel=0.3))),
    "smaller": (
        "tilt",
        lambda frame: frame.tilt / 25,
        *units(approx(25, rel=0.25), factor=approx(1 / 25, rel=0.2)),
    ),
    "kelvin": ("heat", lambda frame: frame.heat + 273.15, *units(1, -273.15, **heats(283, 293))),
    "fahrenheit": (
        "heat",
        lambda frame: frame.heat * 1.8 + 32,
        *units(approx(5 / 9), -160 / 9, **heats(49, 69)),
    ),
    "constant": ("heat", 7.0, "check.constant", lambda rows: {"value": 7}),
    "empty": (
        "age",
        lambda frame: frame.age.where(frame.index % 25 == 0),
        "check.empty",
        lambda rows: {"missing": approx(0.96 * rows, rel=0.04), "rows": rows},
    ),
    "nines": ("tilt", every(3, "tilt", -999), *code(-999)),
    "zeros apart": ("age", every(3, "age", 0), *code(0)),
    "zeros within": ("tilt", every(3, "tilt", 0), *code(0)),
    "minus one": ("age", every(3, "age", -1), *code(-1)),
    "wild": (
        "age",
        lambda frame: frame.age.mask(frame.index % 30 == 7, frame.age * 100),
        "check.wild",
        lambda rows: {"rows": approx(rows / 30, abs=2)},
    ),
    "leak": ("tilt", leaking, "check.leak", lambda rows: {}),
}


@pytest.mark.parametrize(("party", "rows"), [("b", 600), ("buyer", 80)])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_one_note_with_its_party_and_column(fault, party, rows):
    frames, (column, cells, code, values) = clinics(), FAULTS[fault]
    frames[party] = frames[party].assign(**{column: cells})
    [found] = Market(frames).notes()
    assert (found.code, found.parties, found.columns) == (code, [party], [column])
    assert found.values == values(rows)
    assert found == found.model_validate_json(found.model_dump_json())


def test_a_seller_that_spells_its_labels_differently_hides_no_leak_at_another():
    frames = clinics()
    frames["a"] = frames["a"].replace({"label": {"yes": "ill", "no": "well"}})
    frames["b"] = frames["b"].assign(tilt=leaking)
    assert Market(frames).notes() == [
        note("check.codes", ["a"], part="label", recode={"ill": "yes", "well": "no"}),
        note("check.leak", ["b"], ["tilt"]),
    ]


@pytest.mark.parametrize(
    ("parties", "wrong"),
    [("a", "a"), ("abc", "c"), ("abc", "ab"), ("abc", ["buyer"])],
)
def test_swapped_labels_are_blamed_on_those_that_differ_from_the_buyer(parties, wrong):
    frames = {name: own for name, own in clinics().items() if name in ("buyer", *parties)}
    frames |= {name: frames[name].assign(label=swapped) for name in wrong}
    assert Market(frames).notes() == [note("check.swap", [n], classes=["no", "yes"]) for n in wrong]


def test_swapped_labels_are_seen_where_no_mean_differs():
    def crossed(seed, rows):
        frame = readings(seed, rows)
        return frame.assign(label=np.where((frame.age - 50) * frame.tilt > 0, "yes", "no"))

    frames = clinics(crossed)
    assert Market(frames).notes() == []
    found = Market(frames | {"a": frames["a"].assign(label=swapped)}).notes()
    assert found == [note("check.swap", ["a"], classes=["no", "yes"])]


def test_two_swapped_classes_among_many_are_named():
    rng = np.random.default_rng(0)
    frames = deal(TABLES["digits"](rng), "random", rng)
    frames["b"] = frames["b"].replace({"label": {1: 7, 7: 1}})
    assert Market(frames).notes() == [note("check.swap", ["b"], classes=["1", "7"])]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            {"label": lambda frame: frame.label * 100},
            note(
                "check.units",
                ["b"],
                part="label",
                factor=approx(100, rel=0.2),
                convert={"times": 0.01, "plus": 0},
            ),
        ),
        (
            {"label": lambda frame: 130 - frame.label},
            note("check.swap", ["b"], classes=[], task="regression"),
        ),
        ({"label": every(600, "label", 1e6)}, note("check.wild", ["b"], part="label", rows=1)),
        ({"tilt": lambda frame: (frame.label - 65) / 150}, note("check.leak", ["b"], ["tilt"])),
    ],
)
def test_the_target_of_a_regression_is_checked_too(change, expected):
    frames = {n: own.assign(label=own.age + own.heat) for n, own in clinics().items()}
    assert Market(frames | {"b": frames["b"].assign(**change)}).notes() == [expected]


def test_columns_of_categories_are_checked_too():
    frames = {n: own.assign(ward=np.where(own.tilt > 0, "x", "y")) for n, own in clinics().items()}
    frames["a"]["ward"] = frames["a"].label.str.upper()
    frames["b"]["ward"] = "x"
    frames["c"].loc[100:, "ward"] = ""
    assert Market(frames).notes() == [
        note("check.codes", ["a"], ["ward"], recode=ANY),
        note("check.leak", ["a"], ["ward"]),
        note("check.constant", ["b"], ["ward"], value=None),
        note("check.empty", ["c"], ["ward"], missing=1900, rows=2000),
    ]


@pytest.mark.parametrize(
    ("moments", "columns", "expected"),
    [
        ("columns", ["age"], note("check.units", ["b"], ["age"])),
        ("columns", [], note("check.units", ["b"], feature=0)),
        ("shared", [], note("check.units", ["b"], part="features")),
    ],
)
def test_noisy_moments_show_only_units_that_differ_grossly(moments, columns, expected):
    asked = Question(
        task="classification",
        labels=False,
        categories=[],
        moments=moments,
        columns=columns,
        target=False,
    )
    profiles = {
        name: Profile(moments=[Moments(count=100, mean=mean, variance=1)])
        for name, mean in {"buyer": 5, "a": 50, "b": 50_000}.items()
    }
    assert list(Comparison(asked, profiles).rough_findings()) == [expected]


def test_an_owner_is_told_of_its_own_file():
    frame = readings(0)
    assert own_check(table(frame)) == []
    frame = frame.assign(age=every(9, "age", -999), heat=every(600, "heat", 4000), site=1.0)
    assert own_check(table(frame.assign(tilt=frame.tilt[:30], paid=swapped))) == [
        note("check.code", columns=["age"], value=-999, rows=67),
        note("check.wild", columns=["heat"], rows=1),
        note("check.empty", columns=["tilt"], missing=570, rows=600),
        note("check.constant", columns=["site"], value=1),
        note("check.leak", columns=["paid"]),
    ]


def test_inspect_words_the_findings(cli):
    readings(0).assign(site=1.0).to_csv("dirty.csv", index=False)
    [line] = json.loads(cli("inspect", "dirty.csv")[1])["check"]
    assert "'site'" in line


@pytest.mark.parametrize("rows", [19, 20, 57, 400])
def test_no_sketches_together_tell_of_fewer_than_ten_rows(rows):
    """Each value is nudged in turn, which shows the figures that it has a part in."""
    values = np.arange(rows) + np.random.default_rng(0).random(rows) / 2

    def figures(values):
        sketches = [sketch(values, Strays(), least, 5) for least in (10, 11, 13, 25)]
        assert all(own.usual is own.code is None for own in sketches)
        return np.array([values.sum(), *(mean for own in sketches for mean in own.bins)])

    parts = [figures(values + nudge / 4) != figures(values) for nudge in np.eye(rows)]
    assert np.unique(parts, axis=0, return_counts=True)[1].min() >= 10


def test_a_sketch_that_does_not_add_up_is_refused():
    with pytest.raises(ValidationError, match="do not add up"):
        Sketch(rows=50, known=50, tame=50, usual=0, usual_count=50, bins=[1, 2])
