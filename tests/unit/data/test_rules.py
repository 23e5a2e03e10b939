"""The owner's rules, and what a model remembers of its study's file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace.config.compose import configure
from marketplace.config.reading import ReadOptions, Remembered
from marketplace.data.people import people_in
from marketplace.data.reader import read
from marketplace.data.unseen import read_in_memory
from marketplace.errors import InputError
from marketplace.files import read_model
from marketplace.lineup.rules import Rule, with_rules
from marketplace.party.policy import Policy
from marketplace.schema import Column
from tests.unit.data.test_tables import codes, from_cells, from_text, model_of

RULES = ReadOptions(
    label="outcome",
    rename={"Cholesterol": "chol", "gender": "sex", "outcome": "label"},
    convert={"chol": {"times": 38.67}, "heat": {"times": 0.555555555556, "plus": -17.7777777778}},
    recode={"gender": {"M": "1", "F": "0"}, "label": {"ill": "1", "well": "0"}},
)


def twins(seed):
    rng = np.random.default_rng(seed)
    clean = pd.DataFrame(
        {"chol": rng.integers(120, 400, 50) / 2, "heat": rng.integers(-9, 9, 50) / 2}
    )
    clean = clean.assign(sex=rng.integers(2, size=50), label=rng.integers(2, size=50))
    other = {"cholesterol": clean.chol / 38.67, "heat": clean.heat * 1.8 + 32}
    other |= {
        "gender": clean.sex.map({1: "M", 0: "f"}),
        "outcome": clean.label.map({1: "ill", 0: "well"}),
    }
    return clean, pd.DataFrame(other)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", "t.parquet"])
def test_a_file_with_its_rules_is_the_clean_one(name, seed):
    clean, other = twins(seed)
    if name.endswith("sv"):
        other.to_csv(name, index=False, **{"sep": "\t", "decimal": ","} if name == "t.tsv" else {})
    else:
        (other.to_excel if name == "t.xlsx" else other.to_parquet)(name, index=False)
    data = read(Path(name), RULES)
    assert data.fingerprint == from_text(clean.to_csv(index=False)).fingerprint
    assert data.notes == []


def test_no_rule_makes_a_seller_s_people_new_ones():
    twins(0)[1].to_csv("t.csv", index=False)
    plain, ruled = (read(Path("t.csv"), own) for own in (ReadOptions(label="outcome"), RULES))
    assert people_in(plain, None).marks.tolist() == people_in(ruled, None).marks.tolist()


def test_a_model_applies_its_buyer_s_rules_to_files_frames_and_arrays():
    clean, other = twins(0)
    layout = model_of(*(Column(name=name) for name in ("chol", "heat", "sex")))
    other.to_csv("t.csv", index=False)
    for data in read(Path("t.csv"), RULES, layout), read_in_memory(other, RULES, layout):
        assert data.features(np.arange(50), layout).tolist() == clean.iloc[:, :3].values.tolist()
    layout = model_of(Column(name="chol")).model_copy(update={"array_order": ["chol"]})
    assert read_in_memory([[2.0]], RULES, layout).column("chol").tolist() == [77.34]


def test_a_recode_is_done_at_once_and_leaves_the_rest():
    data = from_cells([0, 1, 2, 9], recode={"x": {"0": "1", "1": "0", "9": None}})
    np.testing.assert_equal(data.column("x"), [1, 0, 2, np.nan])
    assert data.notes == []
    assert from_cells(["0117", "117", "a"], recode={"x": {"117": "b"}}).texts("x").tolist() == [
        "0117",
        "b",
        "a",
    ]
    assert (
        from_text("x;label\n<1;a\n1,125;b\n2,5;a\n", recode={"x": {"<1": "0.125"}}).column("x")[0]
        == 0.125
    )


def test_a_rule_that_does_nothing_or_merges_codes_gets_a_note():
    assert codes(from_cells([0, 1, 2], recode={"x": {"2": "1"}}).notes) == ["recode_merges"]
    assert codes(from_cells([0, 1], recode={"x": {"M": "1"}}).notes) == ["recode_unused"]
    notes = from_cells([0, 1], rename={"y": "z"}, convert={"w": {"times": 2}}).notes
    assert [(own.code, own.columns) for own in notes] == [("no_such_column", [n]) for n in "yw"]


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        ({"rename": {"x": "other"}}, "has a column 'other' already"),
        ({"convert": {"x": {"times": 2}}}, "'a' in the numeric column 'x'"),
        ({"numeric": ["x"], "categorical": ["x"]}, "in another list"),
    ],
)
def test_a_rule_that_does_not_fit_the_file_is_refused(rules, says):
    with pytest.raises(InputError, match=says):
        from_cells(["a", "b"], **rules)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("rename: {a: c, b: C}", "gives the name 'c' twice"),
        ("convert: {a: {times: 0}}", "factor of 0"),
        ("convert: {a: {factor: 2}}", "unknown entry 'reading.convert.a.factor'"),
        ("recode: {a: {1: x, 1.0: y}}", "has the code '1' twice"),
    ],
)
def test_a_faulty_rule_is_named(text, says):
    Path("p.yaml").write_text(f"reading: {{{text}}}")
    with pytest.raises(InputError, match=says):
        read_model(Path("p.yaml"), Policy)


def test_codes_in_a_policy_and_in_a_command_stay_as_they_were_typed():
    Path("p.yaml").write_text("reading: {recode: {a: {no: 0117, 2.10: yes, 2024-13-45: , 1: on}}}")
    rule = read_model(Path("p.yaml"), Policy).reading.recode["a"]
    assert rule == {"no": "0117", "2.10": "yes", "2024-13-45": None, "1": "on"}
    typed = "data.recode={sex:{M:1,F:0}}", "data.convert={a:{times:2.5}}", "data.rename={x:a}"
    reading = configure(typed).data.reading()
    assert (reading.recode["sex"]["M"], reading.convert["a"].times, reading.in_file("a")) == (
        "1",
        2.5,
        "x",
    )


def test_further_rules_apply_after_those_of_the_policy():
    more = [
        {"rename": {"chol": "tc"}},
        {"convert": {"tc": {"times": 2, "plus": 1}}},
        {"recode": {"sex": {"1": "man", "0": "woman"}}},
    ]
    clean, other = twins(0)
    other.to_csv("t.csv", index=False)
    data = read(Path("t.csv"), with_rules(RULES, [Rule(reading=own, why="") for own in more]))
    assert data.column("tc").tolist() == (2 * clean.chol + 1).tolist()
    assert data.texts("sex").tolist() == clean.sex.map({1: "man", 0: "woman"}).tolist()


def later(study, new, written_in="utf-8", column=None, **stated):
    """The column x of a new file, after a study of the other."""
    reading = Remembered.of(
        ReadOptions(**stated), from_text(study, written_in, **stated).conventions
    )
    Path("new.csv").write_bytes(new.encode(written_in))
    return read(Path("new.csv"), reading, model_of(column or Column(name="x"))).column("x").tolist()


COMMA, POINT = "x;label\n8.500;a\n1,25;b\n2,5;b\n", 'x,label\n"8,500",a\n1.25,b\n2.5,b\n'


@pytest.mark.parametrize(
    ("study", "new", "values"),
    [
        (COMMA, "x;y\n8.500;1\n", [8500]),
        (COMMA, "x\n8.500\n", [8500]),
        (COMMA, "x,y\n8.500,1\n1.25,1\n2.5,1\n", [8.5, 1.25, 2.5]),
        (POINT, 'x,y\n"8,500",1\n', [8500]),
        (POINT, "x;y\n8,500;1\n1,25;1\n2,5;1\n", [8.5, 1.25, 2.5]),
    ],
)
def test_the_study_s_decimal_mark_settles_what_a_new_file_leaves_open(study, new, values):
    assert later(study, new) == values


@pytest.mark.parametrize(
    ("study", "new"),
    [(COMMA, "x,y\n8.500,1\n"), (COMMA, "x;y\n8.500;1\n1.25;1\n"), (POINT, "x;y\n8,500;1\n")],
)
def test_a_new_file_that_may_come_from_another_program_is_refused(study, new):
    with pytest.raises(InputError, match=r"data\.decimal"):
        later(study, new)


@pytest.mark.parametrize(("shown", "day"), [("31/01/1970", 31), ("01/31/1970", 1)])
def test_the_order_of_day_and_month_is_remembered(shown, day):
    study = f"x,label\n{shown},a\n"
    assert later(study, "x,y\n01/02/1970,1\n", dates=["x"]) == [day]
    with pytest.raises(InputError, match=r"data\.date_order"):
        later(study, f"x,y\n01/02/1970,1\n{shown[3:6]}{shown[:3]}1970,1\n", dates=["x"])
    stated = {31: "day_first", 1: "month_first"}[day]
    assert from_cells(["01/02/1970"], dates=["x"], date_order=stated).column("x")[0] == day


def test_the_code_page_and_the_kinds_are_remembered():
    study, words = "x,label\n" + "хорошее качество,a\n" * 30, Column(name="x", categories=["да"])
    assert later(study, "x,y\n" + "да" + ",1\n", "cp1251", words) == ["да"]
    assert later("x,label\n1,a\n", "x,y\n007,1\n", column=words) == ["007"]
    with pytest.raises(InputError, match="line 2: 'high' in the numeric column 'x'"):
        later("x,label\n1,a\n", "x,y\nhigh,1\n")


def test_rules_for_a_new_file_add_to_those_that_the_model_keeps():
    typed = "data.recode={sex:{U:null,f:2},lead:{<0.5:0.25}}", "data.rename={Sex (at birth):sex}"
    stated = configure([*typed, "data.convert={age:{times:12}}", "data.missing=[x]"]).data
    values = stated.model_dump(include={"rename", "recode", "convert", "missing"})
    found = RULES.updated({"missing": ["-9"]}).amended(values)
    assert found.rename == {"Cholesterol": "chol", "outcome": "label", "Sex (at birth)": "sex"}
    assert found.recode == RULES.recode | {
        "sex": {"M": "1", "U": None, "f": "2"},
        "lead": {"<0.5": "0.25"},
    }
    assert set(found.convert) == {"chol", "heat", "age"} and found.missing == ["-9", "x"]
