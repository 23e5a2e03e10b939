"""A user's mistake: status 2, a message that names it, no training, and nothing lost."""

from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from seller_client import Seller
from tests.helpers import QUICK, on

pytestmark = pytest.mark.usefixtures("rough_verdicts")


@pytest.fixture
def refused(cli, market, monkeypatch):
    def check(*arguments, says, command="run"):
        Path("out").mkdir(exist_ok=True)
        Path("out/notes.txt").write_text("mine")
        with monkeypatch.context() as patch:
            patch.setattr(Seller, "_train", lambda *_: pytest.fail("training began"))
            status, _, errors = cli(command, *on(market), "out=out", *arguments)
        assert status == 2 and "Traceback" not in errors
        assert all(part in errors for part in says), errors
        assert Path("out/notes.txt").read_text() == "mine"

    return check


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("budgett=5", ["'budgett'", "did you mean 'budget'"]),
        ("+colour=red", ["unknown setting 'colour'"]),
        ("budget=-1", ["budget", "greater than 0"]),
        ("budget=many", ["budget", "integer"]),
        ("budget=901", ["budget=901", "stock of 900"]),
        ("budget=3", ["3 rows", "smallest orders"]),
        ("budget", ["'budget'", "key=value"]),
        ("seed=1,2", ["--multirun"]),
        ("budget=5,000", ["write budget=5000"]),
        ("data.ignore=zip", ["data.ignore", "[a,b]"]),
        ("metric=acuracy", ["metric=acuracy", "balanced_accuracy"]),
        ("metric=os.system", ["metric=os.system", "unknown"]),
        ("strategy=sgd", ["strategy=sgd", "fednova"]),
        ("release.epsilon=1", ["release.epsilon", "choice of release="]),
        ("market.path=nowhere", ["nowhere", "does not exist"]),
        ("target=85", ["target=85", "0.85"]),
        ("spend=10", ["prices.yaml"]),
        ("prices={a:1,b:1}", ["no price for 'c'"]),
        ("pilot=5", ["pilot=5", "min_rows"]),
        ("model=cnn", ["cnn", "images"]),
        ("model=custom", ["model._target_"]),
        ("mixture={a:1}", ["run chooses the mixture"]),
        ("training.lr=nan", ["training.lr"]),
        ("model.hidden=[100000,100000]", ["model.hidden", "limit of 250,000,000"]),
    ],
)
def test_wrong_settings(refused, setting, says):
    refused(setting, says=says)


@pytest.mark.parametrize(
    ("more", "says"),
    [("trials=1000", "limit of 1,000,000,000"), ("training.batch_size=2", "limit of 10,000,000")],
)
def test_a_round_that_is_too_long_for_this_market(refused, more, says):
    refused("training.rounds=1", "training.epochs=100000", more, says=[says, "training.epochs"])


@pytest.mark.parametrize(("names", "needed"), [("xy", 19), ("x", 10)])
def test_a_tiny_buyer_is_told_exactly_how_many_rows_it_needs(refused, cli, market, names, needed):
    arrays = dict(np.load(market / "buyer.npz"))
    np.savez(market / "buyer.npz", **{name: arrays[name][: needed - 1] for name in names})
    refused(says=[f"needs at least {needed} rows"])
    np.savez(market / "buyer.npz", **{name: arrays[name][:needed] for name in names})
    assert cli("value", *on(market), "out=out")[0] == 0


@pytest.mark.parametrize(
    ("target", "says"),
    [
        ("os.system", "not a subclass"),
        ("no.Such", "imported"),
        ("tests.models.Misfit", "returns shape"),
        ("tests.unit.learning.own_models.Coded", "data.scaling=none"),
    ],
)
def test_wrong_models(refused, target, says):
    refused("model=custom", f"model._target_={target}", says=[says])


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], ["needs 'mixture="]),
        (["mixture={z:1}"], ["'z'", "'a'"]),
        (["mixture={a:1}", "budget=400"], ["'a'", "stock of 300"]),
        (["mixture={a:0}"], ["above zero"]),
    ],
)
def test_wrong_mixtures(refused, arguments, says):
    refused(*arguments, says=says, command="train")


@pytest.mark.parametrize(
    ("arrays", "says"),
    [
        ({"x": np.full((50, 12), np.nan), "y": np.zeros(50)}, ["b.npz", "NaN", "row 0"]),
        ({"x": np.ones((50, 11)), "y": np.zeros(50)}, ["'b'", "(11,)", "(12,)"]),
        ({"x": np.ones((50, 12)), "y": np.zeros(49)}, ["b.npz", "(49,)"]),
        ({"x": np.ones((50, 12))}, ["b.npz", "no labels"]),
        ({"x": np.ones((0, 12)), "y": np.zeros(0)}, ["b.npz", "no rows"]),
        ({"x": np.ones((4, 12)), "y": np.zeros(4)}, ["'b'", "4 rows"]),
        ({"data": np.ones((50, 12))}, ["b.npz", "np.savez"]),
        ({"x": np.ones((2, 12)), "y": np.array([{}, {}])}, ["b.npz", "Python objects"]),
    ],
)
def test_wrong_files(refused, market, arrays, says):
    np.savez(market / "sellers/b.npz", **arrays)
    refused(says=says)


def test_missing_and_broken_files(refused, market):
    (market / "prices.yaml").write_text("a: free\n")
    refused(says=["prices.yaml", "'a'"])
    (market / "prices.yaml").unlink()
    (market / "buyer.npz").write_text("not an archive")
    refused(says=["buyer.npz", "not a readable"])
    (market / "buyer.npz").unlink()
    refused(says=["no buyer.npz"])


def test_a_corrected_command_can_use_the_same_folder(refused, cli, market):
    refused("budget=901", says=["stock"])
    assert cli("run", *on(market), *QUICK, "budget=90", "out=out")[0] == 0


def test_changed_settings_or_data_are_refused_and_the_study_is_kept(refused, cli, market):
    assert cli("run", *on(market), *QUICK, "out=out")[0] == 0
    kept = {path: path.read_bytes() for path in Path("out").glob("[a-z]*.*")}
    refused(*QUICK, "seed=1", says=["'seed'", "another out="])
    refused(*QUICK, command="value", says=["'command'"])
    x, y = np.load(market / "sellers/c.npz").values()
    x[17, 3] += 1
    np.savez(market / "sellers/c.npz", x=x, y=y)
    refused(*QUICK, says=["data of 'c' changed"])
    assert {path: path.read_bytes() for path in kept} == kept


@pytest.mark.parametrize("name", ["result.json", "study.db"])
def test_other_peoples_files_are_not_overwritten(refused, name):
    Path("out").mkdir()
    Path("out", name).write_text("something else entirely")
    refused(says=[name])
    assert Path("out", name).read_text() == "something else entirely"


def test_two_studies_cannot_write_to_one_folder(refused):
    with FileLock("out/.lock"):
        refused(says=["another study is writing"])
