"""Markets with very uneven stocks and prices, and labels that could mean two things."""

import shutil

import numpy as np
import pytest
from PIL import Image

from marketplace import api
from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.errors import InputError
from marketplace.selection.mixtures import apportion
from tests.helpers import QUICK, blobs, codes, on, write_market

LINEAR = "trials=20", "training.rounds=4", "model=linear"


def alike(tmp_path, stocks, prices=None):
    rng = np.random.default_rng(0)
    sellers = {name: blobs(rng, rows) for name, rows in zip("abc", stocks, strict=True)}
    prices = prices and dict(zip("abc", prices, strict=True))
    return on(write_market(tmp_path / "m", sellers, blobs(rng, 600), prices))


def test_a_tiny_seller_does_not_hold_a_target_down(tmp_path):
    result = api.run(*alike(tmp_path, (600, 600, 12)), *LINEAR, target=0.8)
    assert result.reachable and result.achieved.score >= 0.8


def test_a_dear_seller_does_not_hold_the_purchase_down(tmp_path):
    result = api.run(
        *alike(tmp_path, (600,) * 3, (0.01, 0.01, 10)), *LINEAR, spend=10, own_rows=False
    )
    assert result.rows["c"] == 0 and result.cost <= 10
    assert max(offer.budget for offer in result.frontier if offer.cost <= 10) >= 600


def test_free_rows_that_reach_the_target_cost_nothing(tmp_path):
    result = api.run(*alike(tmp_path, (400,) * 3, (0, 1, 1)), *LINEAR, target=0.72)
    assert result.reachable and result.cost == 0


def test_a_small_favourite_gives_way_when_the_total_needs_it():
    rows = apportion(np.array([0.8, 0.2]), 18, np.array([10, 10]), np.array([15, 1000]))
    assert rows.tolist() == [0, 18]


def test_train_never_buys_from_a_seller_that_it_does_not_name(market):
    (market / "policies").mkdir()
    (market / "policies/a.yaml").write_text("min_rows: 200")
    with pytest.raises(InputError, match="from 200 rows"):
        api.train(*on(market), mixture={"a": 1}, budget=100)


def test_a_list_of_labels_that_misses_many_rows_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"give data\.labels"):
        api.run(*alike(tmp_path, (900,) * 3), *QUICK, "release=dp", "data.labels=[0,1]")


def test_dp_in_a_small_market_shares_one_scale_or_stops_before_spending(market, cli):
    assert "shared_scale" in codes(api.value(*on(market), "release=dp"))
    with pytest.raises(InputError, match=r"data\.bounds"):
        api.value(*on(market), "release=dp", "release.epsilon=0.1", "runtime.state=ledgers")
    assert '"epsilon": 0.0' in cli("log", "ledgers/a", "--json")[1]


def test_whole_number_labels_are_never_guessed_at_in_silence(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 3))
    many, scattered = (x, np.arange(400) % 50), (x[:50], np.arange(50) % 25 * 2)
    market = write_market(tmp_path / "m", {"a": many}, many)
    assert "taken_as_classes" in codes(api.value(*on(market)))
    np.savez(market / "sellers/b.npz", x=scattered[0], y=scattered[1])
    with pytest.raises(InputError, match=r"data\.task"):
        api.value(*on(market), out="other")


def test_a_copied_folder_of_images_is_the_same_data(tmp_path):
    (tmp_path / "one").mkdir()
    Image.new("L", (4, 4), 1).save("one/x.bmp")
    shutil.copytree("one", "two", copy_function=shutil.copyfile)
    one, two = (read(tmp_path / name, ReadOptions()).fingerprint for name in ("one", "two"))
    Image.new("L", (4, 4), 2).save("two/x.bmp")
    assert one == two != read(tmp_path / "two", ReadOptions()).fingerprint
