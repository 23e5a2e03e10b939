"""An absurd setting is refused by its name and its limit, before any file is opened."""

import pytest
import yaml

from marketplace.config.compose import configure, sweep
from marketplace.errors import InputError


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("trials=10001", "'trials': .* 10000$"),
        ("training.rounds=1000000", "'training.rounds': .* 100000$"),
        ("training.epochs=1e12", "'training.epochs': .* 100000$"),
        ("training.rounds=5000 training.epochs=5000", "rounds times .* 1,000,000$"),
        ("training.lr=1e300", "'training.lr': .* 1000000$"),
        ("model.hidden=[8,2000000000]", "'model.hidden.1': .* 1000000$"),
        (f"model.hidden=[{','.join('1' * 1001)}]", "'model.hidden': .* at most 1000 items"),
        (f"pilot={10**400}", "'pilot': .* 10{18}$"),
        ("mixture={a:1e308,b:1e308}", "'mixture.a': .* less than"),
        ("data.bounds={age:[-1e308,0]}", "'data.bounds.age.0': .* greater than"),
        ("market=iid market.sellers=1000000000", "'market.sellers': .* 10000$"),
        ("market=iid market.sellers={}", "market.sellers names no seller"),
        ("model=trees +model.args.fill=[-inf]", "'model.args': Out of range"),
        ("training.weight_decay=nan", "'training.weight_decay': Input should be a finite"),
        ("prices={a:1} prices={b:1}", "'prices' cannot take further names"),
    ],
    ids=lambda value: value[:30],
)
def test_an_absurd_setting(line, says):
    with pytest.raises(InputError, match=says):
        configure(line.split())


def test_a_limit_itself_is_allowed_and_so_is_a_harmless_giant():
    giants = f"seed={10**30}", "spend=1e300", "runtime.patience=1e300", "pilot=1000000000000"
    assert configure(["trials=10000", "training.rounds=100000", *giants]).trials == 10_000
    # One seller's price is not the number of sellers.
    configure(["market=iid", 'market.sellers={"a": {"price": 50000}}'])


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("seed=range(100000000000)", "limit of 10,000"),
        ("seed=range(200) budget=range(1,200)", "limit of 10,000"),
        ("seed=range(3,1)", "no list of values"),
        ("seed=range(1,5,0)", "no list of values"),
        ("training.lr=interval(0,1)", "no list of values"),
        ("strategy=glob(*)", "no list of values"),
    ],
)
def test_an_absurd_sweep(line, says):
    with pytest.raises(InputError, match=says):
        sweep(line.split())


@pytest.mark.parametrize(
    "line",
    [
        "--cfg budget=7",
        "budget=1 -c budget=7",
        "-c budget=1 seed=2 budget=7",
        "--cfg job --resolve budget=7",
        "-m --cfg budget=7",
    ],
)
def test_cfg_stands_anywhere_among_the_settings(cli, line):
    assert yaml.safe_load(cli("run", *line.split())[1])["budget"] == 7


@pytest.mark.parametrize("line", ["run --info", "run -cn other", "--cfg run", "run --resolve"])
def test_hydras_other_flags_point_to_those_that_exist(cli, line):
    status, _, errors = cli(*line.split())
    assert status == 2 and "--cfg" in errors.splitlines()[0]
