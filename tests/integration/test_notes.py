"""What may be a mistake, but need not be, is said and does not stop the study."""

import html
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from marketplace import api
from marketplace.errors import InputError
from marketplace.wording.notes import worded
from tests.helpers import QUICK, codes, noted, patients, tables

pytestmark = pytest.mark.usefixtures("rough_verdicts")


def remarks(*settings, change=lambda frame: frame, everywhere=False):
    frames = {name: patients(seed) for seed, name in enumerate(("a", "b", "buyer"))}
    frames |= {name: change(frames[name]) for name in (frames if everywhere else "b")}
    found = api.value(*tables("m", **frames), *settings).notes
    return [(note.code, note.parties, note.columns) for note in found]


def test_a_tidy_market_needs_none():
    assert remarks() == []


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"label": [0, 1] * 100}, ("foreign_labels", ["b"], [])),
        ({"ward": ["E", "W"] * 100}, ("foreign_categories", ["b"], ["ward"])),
        ({"age": np.nan}, ("empty_column", ["b"], ["age"])),
        ({"age": ["02139", "10001"] * 100}, ("leading_zeros", ["b"], ["age"])),
    ],
)
def test_a_seller_that_writes_things_differently(changes, note):
    assert note in remarks(change=lambda frame: frame.assign(**changes))


@pytest.mark.parametrize("setting", ["ignore", "keep", "categorical", "dates"])
def test_a_mistyped_column(setting):
    assert remarks(f"data.{setting}=[wrad]") == [("no_such_column", ["buyer", "a", "b"], ["wrad"])]


def test_a_mistyped_bound():
    assert ("stray_bounds", [], ["agee"]) in remarks("data.bounds={agee:[0,99],Dose:[-1,1]}")


def test_a_kept_column_that_yields_no_feature():
    def named(frame):
        return frame.assign(name=[f"n{n}" for n in range(200)])

    found = remarks("data.keep=[name]", change=named, everywhere=True)
    assert ("rare_categories", [], ["name"]) in found


def test_a_buyer_whose_label_column_has_another_name():
    buyer = patients(1).rename(columns={"label": "state"})
    with pytest.raises(InputError, match="if that is its label"):
        api.value(*tables("m", a=patients(0), buyer=buyer))


def test_a_path_is_never_silently_replaced_by_the_demo():
    tables("m", mine=patients(0), buyer=patients(1))
    assert list(api.value("market.path=m").sellers) == ["mine"]
    assert list(api.value(**{"market.path": Path("m"), "out": "2"}).sellers) == ["mine"]
    assert "path_unread" in codes(api.value("market=skew", "market.path=m"))


def test_a_skipped_text_file_and_unknown_categories_are_logged(caplog):
    market = tables("m", a=patients(0), buyer=patients(1))
    Path("m/sellers/README.txt").write_text("About us")
    api.train(*market, *QUICK, mixture={"a": 1}, out="s")
    api.predict("s", "m/buyer.csv")
    assert not caplog.messages
    patients(2).assign(ward="north").to_csv("m/sellers/b.txt", index=False)
    api.value(*market)
    api.predict("s", "m/sellers/b.txt")
    assert "b.txt is skipped" in caplog.text and "column 'ward' has values of" in caplog.text


def test_a_finding_of_the_data_check_comes_before_any_trial_and_stays(cli):
    frames = {name: patients(seed) for seed, name in enumerate(("a", "b", "buyer"))}
    frames["b"] = (
        frames["b"].assign(age=frames["b"].age * 12).replace({"Ill": "Well", "Well": "Ill"})
    )
    status, _, progress = cli("run", *tables("m", **frames), *QUICK, "out=s")
    result = api.load_result("s")
    swap, units = noted(result, "check.swap", "check.units")
    assert (swap.parties, units.parties, units.columns) == (["b"], ["b"], ["age"])
    assert units.values["factor"] == pytest.approx(12, rel=0.2)
    lines = worded([swap, units])
    assert status == 0 and progress.splitlines()[1:3] == lines
    assert html.unescape(Path("s/report.html").read_text()).count(lines[1]) == 1


def test_under_dp_only_gross_units_are_checked_and_the_rest_is_named():
    frames = {name: patients(seed, 2000) for seed, name in enumerate(("a", "b", "buyer"))}
    frames["b"]["dose"] *= 1e6
    units, rest, *_ = api.value(*tables("m", **frames), "release=dp", "release.epsilon=8").notes
    assert (units.code, units.parties, units.columns) == ("check.units", ["b"], ["dose"])
    assert rest.code == "roughly_checked"


def test_deep_images_are_told_their_window():
    rng = np.random.default_rng(0)
    for party in ("buyer", "sellers/a"):
        for number in range(40):
            (folder := Path("m", party, str(number % 2))).mkdir(parents=True, exist_ok=True)
            pixels = rng.integers(4096, size=(8, 8), dtype=np.uint16)
            Image.fromarray(pixels).save(folder / f"{number}.png")
    [note] = noted(api.value("market.path=m"), "window")
    assert note.values == {"depth": "integers", "black": 0, "white": 4095}
