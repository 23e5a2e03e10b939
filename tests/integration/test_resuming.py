"""A stored study keeps its settings when a later release changes the defaults."""

from pathlib import Path

import numpy as np
import pytest

from marketplace import api
from marketplace.errors import InputError, MarketError
from tests.helpers import answer, on, tamper

SHORT = "training.epochs=1", "training.rounds=2", "budget=120", "trials=8", "own_rows=false"


def test_a_stopped_study_resumes_to_its_own_answer(market, monkeypatch, later_release):
    expected = api.run(*on(market), *SHORT, out="whole")
    with monkeypatch.context() as patch, pytest.raises(MarketError):
        tamper(patch, lambda party, kind, r: r.declined("failed", "") if kind == "evaluate" else r)
        api.run(*on(market), *SHORT)
    later_release()
    assert answer(api.run(*on(market), *SHORT).model_dump()) == answer(expected.model_dump())
    assert len(list(Path("studies").iterdir())) == 1
    assert api.run(*on(market), *SHORT, out="new").strategy != expected.strategy


@pytest.mark.parametrize(
    ("then", "now", "named"),
    [
        (["trials=40"], [], "'trials'"),  # typed then, and no longer the default
        ([], ["trials=5"], "'trials'"),  # typed now
        (["seed=1"], [], "'seed'"),
        ([], ["strategy=fedavg"], "'strategy.name'"),
        ([], ["market=demo"], "'market.name'"),
        ([], ["trials=null", "model=auto", "seed=0"], None),  # typed now, as it was then
        (["seed=0", "model=auto"], [], None),  # typed then, as it is now
    ],
)
def test_only_typed_settings_are_compared(market, later_release, then, now, named):
    first = api.value(*on(market), *then, out="out")
    later_release()
    place = [] if "market=demo" in now else on(market)
    if named is None:
        assert api.value(*place, *now, out="out") == first
    else:
        with pytest.raises(InputError, match=f"other values of .*{named}"):
            api.value(*place, *now, out="out")


def test_two_commands_that_a_new_default_has_parted_get_a_folder_each(market, later_release):
    later_release()
    commands = [["training.rounds=15"], []]
    bought = {"mixture": {"a": 1}, "budget": 20, "own_rows": False}
    first = [api.train(*on(market), *typed, **bought).exchanges for typed in commands]
    assert first[0] - first[1] == 15 - 2
    assert [api.train(*on(market), *typed, **bought).exchanges for typed in commands] == first
    assert len(list(Path("studies").iterdir())) == 2


def test_a_changed_price_list_is_refused(market):
    (market / "prices.yaml").write_text("{a: 1, b: 1, c: 1}")
    api.value(*on(market), out="out")
    (market / "prices.yaml").write_text("{a: 2, b: 1, c: 1}")
    with pytest.raises(InputError, match="other values of 'prices'"):
        api.value(*on(market), out="out")


def test_without_out_each_state_of_the_data_has_its_own_study(market, caplog):
    def value():
        return api.value(*on(market), "runtime.state=ledgers")

    first, file = value(), market / "sellers/c.npz"
    [folder] = Path("studies").iterdir()
    kept = {path: path.read_bytes() for path in [*folder.glob("[a-z]*.*"), file]}
    x, y = np.load(file).values()
    np.savez(file, x=x + 1, y=y)
    second = value()
    assert second.sellers["c"].distance != first.sellers["c"].distance
    assert f"{folder}-v2" in caplog.text and "data of 'c' changed" in caplog.text
    assert value() == second
    (market / "prices.yaml").write_text("{a: 1, b: 2, c: 3}")
    assert value().sellers["b"].price == 2
    (market / "prices.yaml").unlink()
    file.unlink()
    assert set(value().sellers) == {"a", "b"}
    assert all(path.read_bytes() == content for path, content in kept.items() if path != file)
    file.write_bytes(kept[file])
    assert value() == first
    # The parties, too, file each of the four under its own name.
    assert (
        len(list(Path("studies").iterdir())) == len(list(Path("ledgers/a/studies").iterdir())) == 4
    )


def test_a_mistyped_market_leaves_no_folder():
    with pytest.raises(InputError, match="does not exist"):
        api.value("market.path=nowhere")
    assert not Path("studies").exists()
