"""How the findings read."""

import pytest

from marketplace.check import FINDINGS
from marketplace.notes import note
from marketplace.wording import check, notes
from marketplace.wording.notes import sentence, worded

AGE = ["b"], ["age"]


def test_every_finding_has_a_sentence():
    assert check.SENTENCES.keys() == FINDINGS


@pytest.mark.parametrize(
    ("finding", "says"),
    [
        (note("check.swap", ["b"], classes=["no", "yes"]), "swapped at 'b' in 'no' against 'yes'."),
        (note("check.swap", ["b"], classes=[]), "in low values against high ones."),
        (note("check.leak", columns=["paid"]), "gives the label away in 'paid'."),
        (note("check.units", *AGE, factor=1234.5), "at 'b' in 'age' (about 1,200 times larger)."),
        (note("check.units", *AGE, factor=0.04), "(about 25 times smaller)"),
        (
            note("check.units", *AGE, quartiles=[283.2, 293.7], other_quartiles=[9.55, 20]),
            "(mostly 283 to 294, against 9.55 to 20)",
        ),
        (
            note("check.units", *AGE, quartiles=[44.962, 44.981], other_quartiles=[45.003, 45.02]),
            "(mostly 44.96 to 44.98, against 45 to 45.02)",
        ),
        (note("check.units", ["b"], part="features"), "at 'b' in the features."),
        (note("check.code", *AGE, value=-999.0, rows=1200), "(-999 in 1,200 rows)"),
        (note("check.wild", ["b"], part="label", rows=1), "at 'b' in the label (1 row)."),
        (note("check.constant", ["b"], feature=0, value=0.0), "at 'b' in feature 0 (always 0)."),
        (note("check.constant", *AGE, value=None), "constant at 'b' in 'age'."),
        (note("check.empty", *AGE, missing=599, rows=600), "(99% missing)"),
    ],
)
def test_a_finding_tells_its_place_and_its_values(finding, says):
    assert says in sentence(finding)


def test_findings_are_folded_by_kind_where_the_first_stood(monkeypatch):
    monkeypatch.setitem(notes.SENTENCES, "other", "{text}")
    first, last = note("other", text="First."), note("other", text="Last.")
    a, b, c = (
        note("check.constant", [p], [column], value=None) for p, column in ("ax", "bx", "cy")
    )
    leak = note("check.leak", *AGE)
    assert worded([first, a, b, last, leak, c]) == [
        "First.",
        sentence(leak),
        "Data check: a column is constant at 'a' and 'b' in 'x'; at 'c' in 'y'. If that is a "
        "fault, the policy of 'a' and 'b' needs reading: {ignore: [x]}; the policy of 'c' needs "
        "reading: {ignore: [y]}",
        "Last.",
    ]


def test_many_findings_make_one_short_line_of_harmless_text():
    [line] = worded(
        note("check.code", [f"s{party}"], [f"\x1b[2Jx{column}"], value=-999, rows=20)
        for party in range(10)
        for column in range(party, 30)
    )
    assert len(line) < 1500 and line.isprintable() and "24 more" in line
