"""What may be a mistake, but need not be, is said and does not stop the study."""

import html
from pathlib import Path

import numpy as np
import pytest

from marketplace import api
from marketplace.errors import InputError
from tests.helpers import QUICK, patients, result_in, tables


def remarks(*settings, change=lambda frame: frame, everywhere=False):
    frames = {name: patients(seed) for seed, name in enumerate(("a", "b", "buyer"))}
    frames |= {name: change(frames[name]) for name in (frames if everywhere else "b")}
    return "\n".join(api.value(*tables("m", **frames), *settings).warnings)


def test_a_tidy_market_needs_none():
    assert remarks() == ""


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"label": [0, 1] * 100}, "None of the labels of 'b'"),
        ({"ward": ["E", "W"] * 100}, "In column 'ward', no common value of 'b'"),
        ({"age": np.nan}, "At 'b', column 'age' is empty"),
        ({"age": ["02139", "10001"] * 100}, "'age' is taken as a quantity, despite leading zeros"),
    ],
)
def test_a_seller_that_writes_things_differently(changes, says):
    assert says in remarks(change=lambda frame: frame.assign(**changes))


@pytest.mark.parametrize("setting", ["ignore", "keep", "categorical", "dates"])
def test_a_mistyped_column(setting):
    says = f"At every party, data.{setting} names 'wrad', which is no column; the nearest is 'ward'"
    assert says in remarks(f"data.{setting}=[wrad]")


def test_a_mistyped_bound():
    assert "data.bounds names 'agee'" in remarks("data.bounds={agee:[0,99],Dose:[-1,1]}")


def test_a_kept_column_that_yields_no_feature():
    def named(frame):
        return frame.assign(name=[f"n{n}" for n in range(200)])

    assert "does not use 'name'" in remarks("data.keep=[name]", change=named, everywhere=True)


def test_a_buyer_whose_label_column_has_another_name():
    buyer = patients(1).rename(columns={"label": "state"})
    with pytest.raises(InputError, match="if that is its label"):
        api.value(*tables("m", a=patients(0), buyer=buyer))


def test_a_path_is_never_silently_replaced_by_the_demo():
    tables("m", mine=patients(0), buyer=patients(1))
    assert list(api.value("market.path=m").sellers) == ["mine"]
    assert list(api.value(**{"market.path": Path("m"), "out": "2"}).sellers) == ["mine"]
    assert "market.path was not read" in api.value("market=skew", "market.path=m").warnings[0]


def test_a_skipped_text_file_and_unknown_categories_are_logged(caplog):
    market = tables("m", a=patients(0), buyer=patients(1))
    Path("m/sellers/README.txt").write_text("About us")
    api.train(*market, *QUICK, mixture={"a": 1}, out="s")
    api.predict("s", "m/buyer.csv")
    assert not caplog.messages
    patients(2).assign(ward="north").to_csv("m/sellers/b.txt", index=False)
    api.value(*market)
    api.predict("s", "m/sellers/b.txt")
    assert "b.txt is skipped" in caplog.text and "values in column 'ward'" in caplog.text


def test_a_finding_of_the_data_check_comes_before_any_trial_and_stays(cli):
    frames = {name: patients(seed) for seed, name in enumerate(("a", "b", "buyer"))}
    frames["b"] = (
        frames["b"].assign(age=frames["b"].age * 12).replace({"Ill": "Well", "Well": "Ill"})
    )
    status, _, progress = cli("run", *tables("m", **frames), *QUICK, "out=s")
    swap, units = [note for note in result_in("s")["warnings"] if note.startswith("Data check")]
    assert "swapped at 'b'" in swap and "at 'b' in 'age' (about 1" in units
    assert status == 0 and progress.splitlines()[1:3] == [swap, units]
    assert html.unescape(Path("s/report.html").read_text()).count(units) == 1


def test_under_dp_only_gross_units_are_checked_and_the_rest_is_named():
    frames = {name: patients(seed, 2000) for seed, name in enumerate(("a", "b", "buyer"))}
    frames["b"]["dose"] *= 1e6
    notes = api.value(*tables("m", **frames), "release=dp", "release.epsilon=8").warnings
    assert "at 'b' in 'dose'" in notes[0] and "is not checked for" in notes[1]
