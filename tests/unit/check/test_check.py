"""The data check names the party and the column of each fault, and is silent on clean markets."""

import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from marketplace.check.sketch import sketch
from marketplace.check.strays import Strays
from marketplace.federation.profile import Sketch
from tests.unit.check.clean import TABLES, deal
from tests.unit.check.markets import Market, clinics, readings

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


FAULTS = {
    "times larger)": {"age": lambda frame: frame.age * 1000},
    "times smaller)": {"tilt": lambda frame: frame.tilt / 25},
    "have an offset": {"heat": lambda frame: frame.heat + 273.15},
    "in other units": {"heat": lambda frame: frame.heat * 1.8 + 32},
    "(always 7)": {"heat": 7.0},
    "% missing)": {"age": lambda frame: frame.age.where(frame.index % 25 == 0)},
    "(-999 in ": {"tilt": every(3, "tilt", -999)},
    "(0 in ": {"age": every(3, "age", 0)},
    "code for missing": {"tilt": every(3, "tilt", 0)},
    "(-1 in ": {"age": every(3, "age", -1)},
    "wild cells": {"age": lambda frame: frame.age.mask(frame.index % 30 == 7, frame.age * 100)},
    "gives the label away": {"tilt": lambda frame: frame.tilt / 20 + (frame.label == "yes") / 5},
}


@pytest.mark.parametrize("party", ["b", "buyer"])
@pytest.mark.parametrize("says", FAULTS)
def test_a_fault_gets_one_note_with_its_party_and_column(says, party):
    frames, [column] = clinics(), FAULTS[says]
    frames[party] = frames[party].assign(**FAULTS[says])
    [note] = Market(frames).notes()
    assert f"at '{party}' in '{column}'" in note and note.count("'") in (4, 5)
    assert says in note


def test_a_seller_that_spells_its_labels_differently_hides_no_leak_at_another():
    frames = clinics()
    frames["a"] = frames["a"].replace({"label": {"yes": "ill", "no": "well"}})
    frames["b"] = frames["b"].assign(**FAULTS["gives the label away"])
    [note] = Market(frames).notes()
    assert "label away at 'b' in 'tilt'" in note


@pytest.mark.parametrize(
    ("parties", "wrong"),
    [("a", "a"), ("abc", "c"), ("abc", "ab"), ("abc", ["buyer"])],
)
def test_swapped_labels_are_blamed_on_those_that_differ_from_the_buyer(parties, wrong):
    frames = {name: own for name, own in clinics().items() if name in ("buyer", *parties)}
    frames |= {name: frames[name].assign(label=swapped) for name in wrong}
    [note] = Market(frames).notes()
    assert "swapped" in note and [name for name in frames if f"'{name}'" in note] == list(wrong)


def test_swapped_labels_are_seen_where_no_mean_differs():
    def crossed(seed, rows):
        frame = readings(seed, rows)
        return frame.assign(label=np.where((frame.age - 50) * frame.tilt > 0, "yes", "no"))

    frames = clinics(crossed)
    assert Market(frames).notes() == []
    [note] = Market(frames | {"a": frames["a"].assign(label=swapped)}).notes()
    assert "swapped at 'a' in 'no' against 'yes'" in note


def test_two_swapped_classes_among_many_are_named():
    rng = np.random.default_rng(0)
    frames = deal(TABLES["digits"](rng), "random", rng)
    frames["b"] = frames["b"].replace({"label": {1: 7, 7: 1}})
    [note] = Market(frames).notes()
    assert "swapped at 'b' in '1' against '7'." in note


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"label": lambda frame: frame.label * 100}, "at 'b' in the label (about"),
        ({"label": lambda frame: 130 - frame.label}, "swapped at 'b' in low values"),
        ({"label": every(600, "label", 1e6)}, "at 'b' in the label (1 row)"),
        ({"tilt": lambda frame: (frame.label - 65) / 150}, "label away at 'b' in 'tilt'"),
    ],
)
def test_the_target_of_a_regression_is_checked_too(change, says):
    frames = {n: own.assign(label=own.age + own.heat) for n, own in clinics().items()}
    [note] = Market(frames | {"b": frames["b"].assign(**change)}).notes()
    assert says in note


def test_columns_of_categories_are_checked_too():
    frames = {n: own.assign(ward=np.where(own.tilt > 0, "x", "y")) for n, own in clinics().items()}
    frames["a"]["ward"] = frames["a"].label.str.upper()
    frames["b"]["ward"] = "x"
    frames["c"].loc[100:, "ward"] = ""
    leak, constant, empty = Market(frames).notes()
    assert "away at 'a' in 'ward'" in leak and "constant at 'b' in 'ward'." in constant
    assert "at 'c' in 'ward' (95% missing)" in empty


def test_many_findings_make_one_short_line_of_harmless_text():
    def wide(seed):
        x = np.random.default_rng(seed).normal(size=(60, 30))
        x[:, seed:][::3] = -999
        return pd.DataFrame(x).add_prefix("\x1b[2Jx").assign(label=np.arange(60) % 2)

    frames = {f"s{seed}": wide(seed) for seed in range(9)} | {"buyer": wide(9)}
    [note] = Market(frames).notes()
    assert len(note) < 1500 and note.isprintable() and "24 more" in note


def test_inspect_tells_an_owner_of_its_own_file(cli):
    frame = readings(0)
    frame.to_csv("clean.csv", index=False)
    assert json.loads(cli("inspect", "clean.csv")[1])["check"] == []
    frame = frame.assign(age=every(9, "age", -999), heat=every(600, "heat", 4000), site=1.0)
    frame.assign(tilt=frame.tilt[:30], paid=swapped).to_csv("dirty.csv", index=False)
    found = json.loads(cli("inspect", "dirty.csv")[1])["check"]
    places = "'paid'", "'age' (-999 in 67 rows)", "'heat' (1 row)", "'site'", "'tilt' (95% missing)"
    assert all(f"in {place}" in note for place, note in zip(places, found, strict=True))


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
